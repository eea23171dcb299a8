package volume

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
)

const (
	// pageBytes is the unit in which inodes are read. Neighbouring pages merge into large requests.
	pageBytes = 32 << 10

	// A file may be larger than its volume. But a size above maxSparseSize is taken for damage, since
	// the holes alone would make gigabytes of archive. So is a size above maxHollowSize if the
	// file ends in a hole, because UFS always allocates a file's last block.
	maxSparseSize = 16 << 40
	maxHollowSize = 64 << 30
)

// inodeTable finds, reads and parses a volume's inodes.
type inodeTable struct {
	super   *ufs.Superblock
	cached  *tier.Volume
	verdict fresh.Verdict
	// window is how far a stream of inodes reads ahead. It is a small share of RAM, as it may feed a stream of data.
	window int64
	// Directories have a share of memory to themselves, because they are read twice and lie far apart.
	dirs, files heldInodes
}

// page is a run of inodes within one cylinder group.
type page struct {
	first ufs.Ino
	count int
}

func (p page) has(ino ufs.Ino) bool { return ino >= p.first && ino < p.first+ufs.Ino(p.count) }

// pageOf returns the page that holds an inode.
func (t *inodeTable) pageOf(ino ufs.Ino) page {
	perPage, index := pageBytes/t.super.InodeSize, int(ino)%t.super.InodesPerGroup
	start := index / perPage * perPage
	return page{first: ino - ufs.Ino(index-start), count: min(perPage, t.super.InodesPerGroup-start)}
}

func (t *inodeTable) extent(p page) ufs.Extent {
	return ufs.Extent{Offset: t.super.InodeOffset(p.first), Length: int64(p.count * t.super.InodeSize)}
}

// raw returns one inode's part of a page's bytes.
func (t *inodeTable) raw(p page, data []byte, ino ufs.Ino) []byte {
	return data[int(ino-p.first)*t.super.InodeSize:][:t.super.InodeSize]
}

// piece asks for group headers or inodes.
func (t *inodeTable) piece(extents ...ufs.Extent) tier.Piece {
	p := tier.Piece{Key: tier.Key{Part: uint64(extents[0].Offset)}, Version: t.verdict.Version, Trust: t.verdict.Trust, Once: true}
	for _, e := range extents {
		p.Extents = append(p.Extents, tier.Extent(e))
	}
	return p
}

// held returns an inode as the scan saw it, or nil if that is not in memory.
func (t *inodeTable) held(ino ufs.Ino) []byte {
	if raw := t.files.get(ino); raw != nil {
		return raw
	}
	return t.dirs.get(ino)
}

// parse parses an inode, given the error from reading its page. It returns the inode's damage.
func (t *inodeTable) parse(ino ufs.Ino, raw []byte, readErr error, in *ufs.Inode) error {
	err := t.super.ParseInode(ino, raw, in)
	if readErr != nil {
		if unread := unreadAt(readErr, ufs.Extent{Offset: t.super.InodeOffset(ino), Length: 1}); unread != nil {
			return fmt.Errorf("its inode cannot be read: %w", unread)
		}
	}
	if in.Size > max(t.super.Size, maxHollowSize) && (in.Size > maxSparseSize || !endsInData(t.super, in)) {
		return fmt.Errorf("%w: a size of %d bytes", ufs.ErrBadInode, in.Size)
	}
	return err
}

func endsInData(s *ufs.Superblock, in *ufs.Inode) bool {
	_, below, _ := s.Direct(in, nil, nil)
	return slices.ContainsFunc(below, func(b ufs.Indirect) bool { return b.Logical+s.BytesMapped(b.Level) >= in.Size })
}

// usable reports whether a parsed inode holds a file that can be read.
func usable(in *ufs.Inode, parseErr error) bool {
	return in.Mode != 0 && !errors.Is(parseErr, ufs.ErrBadInode)
}

// file is an inode that is about to be read, with any damage that parsing found.
type file struct {
	ufs.Inode
	damage error
}

// read yields the chosen inodes by rising number, and the caller may keep them. Unless fromSource is
// set, those that are held in memory are as the scan saw them. One that has been freed has mode 0.
func (t *inodeTable) read(ctx context.Context, which ufs.Bitmap, fromSource bool) iter.Seq2[*file, error] {
	held := t.held
	if fromSource {
		held = func(ufs.Ino) []byte { return nil }
	}
	missing := func(yield func(tier.Piece, page) bool) {
		var p page
		for ino := range which.All() {
			if !p.has(ino) && held(ino) == nil {
				if p = t.pageOf(ino); !yield(t.piece(t.extent(p)), p) {
					return
				}
			}
		}
	}
	return func(yield func(*file, error) bool) {
		nextPage, stop := iter.Pull2(tier.Stream(ctx, t.cached, t.window, missing))
		defer stop()
		var p page
		var r tier.Result
		var spare []file
		for ino := range which.All() {
			raw, readErr := held(ino), error(nil)
			if raw == nil {
				if !p.has(ino) {
					if p, r, _ = nextPage(); fatal(r.Err) != nil {
						yield(nil, r.Err)
						return
					}
				}
				raw, readErr = slices.Clone(t.raw(p, r.Data, ino)), r.Err
			}
			if len(spare) == 0 {
				spare = make([]file, 64)
			}
			f := &spare[0]
			spare = spare[1:]
			if f.damage = t.parse(ino, raw, readErr, &f.Inode); !usable(&f.Inode, f.damage) {
				f.Attr = ufs.Attr{Ino: ino}
			}
			if !yield(f, nil) {
				return
			}
		}
	}
}

// Inodes yields the chosen inodes by rising number. One that has been freed
// since the scan has mode 0.
func (v *Volume) Inodes(ctx context.Context, which ufs.Bitmap) iter.Seq2[*ufs.Inode, error] {
	return inodesWhere(v.table.read(ctx, which, false), func(*ufs.Inode) bool { return true })
}

func inodesWhere(files iter.Seq2[*file, error], wanted func(*ufs.Inode) bool) iter.Seq2[*ufs.Inode, error] {
	return func(yield func(*ufs.Inode, error) bool) {
		for f, err := range files {
			if err != nil {
				yield(nil, err)
				return
			}
			if wanted(&f.Inode) && !yield(&f.Inode, nil) {
				return
			}
		}
	}
}
