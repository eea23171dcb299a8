package volume

import (
	"context"
	"iter"
	"slices"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

const (
	// tableStep is how much an inode table grows at a time.
	tableStep = 256 << 10
	// freeSteps count as the process's fixed overhead: out of a small RAM tier,
	// they would cost more seeks than they save.
	freeSteps = 16
)

// inodeTable holds raw inodes from the scan, as far as its share of RAM goes,
// to save reading them again.
type inodeTable struct {
	cache          *tier.Cache
	size           int
	room, reserved int64
	has            ufs.Bitmap
	ranks          ufs.Ranks
	steps          [][]byte
}

func (t *inodeTable) init(v *Volume, room int64) {
	*t = inodeTable{cache: v.options.Cache, size: v.Super.InodeSize, room: room, has: ufs.NewBitmap(v.Super.Inodes())}
}

// add takes inodes by rising number.
func (t *inodeTable) add(in *ufs.Inode) {
	if len(t.steps) == 0 || len(t.steps[len(t.steps)-1]) == tableStep {
		if len(t.steps) >= freeSteps {
			if t.reserved+tableStep > t.room {
				return
			}
			t.reserved += tableStep
			t.cache.Reserve(tableStep)
		}
		t.steps = append(t.steps, make([]byte, 0, tableStep))
	}
	last := &t.steps[len(t.steps)-1]
	*last = append(*last, in.Raw...)
	t.has.Set(in.Ino)
}

func (t *inodeTable) seal() { t.ranks = t.has.Ranks() }

func (t *inodeTable) get(ino ufs.Ino) []byte {
	rank, ok := t.ranks.Of(ino)
	if !ok {
		return nil
	}
	at := rank * t.size
	return t.steps[at/tableStep][at%tableStep:][:t.size]
}

func (t *inodeTable) release() {
	if t.reserved > 0 {
		t.cache.Reserve(-t.reserved)
		t.reserved = 0
	}
}

func (v *Volume) held(ino ufs.Ino) []byte {
	if raw := v.heldFiles.get(ino); raw != nil {
		return raw
	}
	return v.heldDirs.get(ino)
}

// file is an inode that is about to be read, and what is wrong with it.
type file struct {
	ufs.Inode
	damage error
}

// files yields the chosen inodes by rising number, each valid for ever. Unless
// reread is set, those that are held are as the scan saw them. One that has
// since been freed has mode 0.
func (v *Volume) files(ctx context.Context, which ufs.Bitmap, reread bool) iter.Seq2[*file, error] {
	held := v.held
	if reread {
		held = func(ufs.Ino) []byte { return nil }
	}
	missing := func(yield func(tier.Piece, page) bool) {
		var p page
		for ino := range which.All() {
			if ino >= p.first+ufs.Ino(p.count) && held(ino) == nil {
				if p = v.pageOf(ino); !yield(v.structure(v.pageExtent(p)), p) {
					return
				}
			}
		}
	}
	return func(yield func(*file, error) bool) {
		nextPage, stop := iter.Pull2(tier.Stream(ctx, v.cached, v.scanAhead(), missing))
		defer stop()
		var p page
		var r tier.Result
		var spare []file
		for ino := range which.All() {
			raw, readErr := held(ino), error(nil)
			if raw == nil {
				if ino >= p.first+ufs.Ino(p.count) {
					if p, r, _ = nextPage(); fatal(r.Err) != nil {
						yield(nil, r.Err)
						return
					}
				}
				raw, readErr = slices.Clone(r.Data[int(ino-p.first)*v.Super.InodeSize:][:v.Super.InodeSize]), r.Err
			}
			if len(spare) == 0 {
				spare = make([]file, 64)
			}
			f := &spare[0]
			spare = spare[1:]
			if f.damage = v.parse(ino, raw, readErr, &f.Inode); !usable(&f.Inode, f.damage) {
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
	return func(yield func(*ufs.Inode, error) bool) {
		for f, err := range v.files(ctx, which, false) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(&f.Inode, nil) {
				return
			}
		}
	}
}
