package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
)

var errDirectoryHole = errors.New("the directory has a hole")

// Directory is all of a directory's data. Any holes are left out.
type Directory struct {
	// Inode has mode 0 if the directory has been removed since the scan.
	Inode       *ufs.Inode
	Data, Attrs []byte
	// Damage says why some of it is zeros or missing.
	Damage error

	cached bool
}

// Directories is like Read, but yields each directory whole. A directory is valid until the next.
func (v *Volume) Directories(ctx context.Context, which ufs.Bitmap) iter.Seq2[*Directory, error] {
	return func(yield func(*Directory, error) bool) {
		var d Directory
		// A directory of many chunks is joined outside the Go heap, because one with
		// a million entries would stay there until the next collection, and double the garbage.
		var joined []byte
		defer func() { _ = unix.Munmap(joined) }()
		for c, err := range v.read(ctx, which, v.linkCheck) {
			if err != nil {
				yield(nil, err)
				return
			}
			if c.First {
				d = Directory{Inode: c.Inode}
			}
			d.Damage, d.cached = cmp.Or(d.Damage, c.Damage), d.cached || c.cached
			switch {
			case c.Deleted:
				d = Directory{Inode: &ufs.Inode{Attr: ufs.Attr{Ino: c.Inode.Ino}}}
			case c.Inode.Mode.Type() != ufs.TypeDir:
			case c.Attrs:
				d.Attrs = c.Data
			case c.First && c.Last && int64(len(c.Data)) == c.Inode.Size:
				d.Data = c.Data
			case c.First:
				if size := int(c.Inode.Size); size > len(joined) {
					_ = unix.Munmap(joined)
					if joined, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err != nil {
						yield(nil, fmt.Errorf("holding a directory of %d bytes: %w", size, err))
						return
					}
				}
				d.Data = joined[:copy(joined, c.Data)]
			default:
				d.Data = append(d.Data, c.Data...)
			}
			if c.Truncated {
				d.Data = d.Data[:min(int64(len(d.Data)), c.Length)]
			} else if c.Last && d.Inode.Mode.Type() == ufs.TypeDir && int64(len(d.Data)) < c.Inode.Size {
				d.Damage = cmp.Or(d.Damage, errDirectoryHole)
			}
			if c.Last && !yield(&d, nil) {
				return
			}
		}
	}
}

// WalkDirectories calls visit with every directory, by rising inode number. If cached directories
// disagree with the link counts, it calls restart, and walks again with directories from the source.
func (v *Volume) WalkDirectories(ctx context.Context, visit func(*Directory), restart func()) error {
	for v.linkCheck = fresh.LinksChecked; ; v.linkCheck = fresh.LinksDiffer {
		var sum uint64
		anyCached := false
		for dir, err := range v.Directories(ctx, v.Dirs) {
			if err != nil {
				return err
			}
			anyCached = anyCached || dir.cached
			sum += v.links.Sum(v.Super, dir.Data)
			visit(dir)
		}
		if v.linkCheck == fresh.LinksDiffer || !v.decision.RefutesDirectories(&v.links, sum, anyCached) {
			return nil
		}
		v.explain(fresh.LinkCountsDiffer)
		restart()
	}
}
