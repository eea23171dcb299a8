package volume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
)

var errDirectoryHole = errors.New("the directory has a hole")

// Directory is a whole directory, less any holes.
type Directory struct {
	// Inode has mode 0 if the directory has been removed since the scan.
	Inode       *ufs.Inode
	Data, Attrs []byte
	// Damage says why some of it is zeros or missing.
	Damage error

	cached bool
}

// Directories is Read for directories, each in one piece and valid until the next.
func (v *Volume) Directories(ctx context.Context, which ufs.Bitmap) iter.Seq2[*Directory, error] {
	return func(yield func(*Directory, error) bool) {
		var d Directory
		// A directory of many chunks is joined outside the Go heap, where one of a
		// million entries would linger, and double the garbage.
		var joined []byte
		defer func() { _ = unix.Munmap(joined) }()
		for c, err := range v.Read(ctx, which) {
			if err != nil {
				yield(nil, err)
				return
			}
			if c.First {
				d = Directory{Inode: c.Inode}
			}
			d.Damage, d.cached = cmp.Or(d.Damage, c.Damage), d.cached || c.cached
			switch {
			case c.Gone:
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
			if c.Cut {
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
