package volume

import (
	"context"
	"iter"

	"github.com/warmdump/warmdump/ufs"
)

// Directories lie all over the disk, so reading them takes a sweep that passes
// over every file. The calls here put that sweep to more use.

// Anticipate starts reading the block maps that Read will want first.
func (v *Volume) Anticipate() {
	for f := range v.firstMappedFiles {
		v.prefetchTopMaps(f)
	}
}

func (v *Volume) firstMappedFiles(yield func(*file) bool) {
	for _, ino := range v.firstMapped {
		if raw := v.held(ino); raw != nil {
			var f file
			if f.damage = v.parse(ino, raw, nil, &f.Inode); !yield(&f) {
				return
			}
		}
	}
}

// CanReadEarly reports whether ReadEarly would pay: the directories must fit
// beside its window, and the files must hold still while they wait.
func (v *Volume) CanReadEarly() bool { return !v.Live() && v.dirBytes <= v.options.Cache.RAM()/32 }

// ReadEarly is Read, begun at once. Call stop when done with the chunks.
func (v *Volume) ReadEarly(ctx context.Context, which ufs.Bitmap) (chunks iter.Seq2[*Chunk, error], stop func()) {
	// A window that waited for its maps would miss the sweep.
	v.Anticipate()
	for f := range v.firstMappedFiles {
		c := cutter{v: v, ctx: ctx}
		c.begin(f, v.vouch(f))
		c.walk(v.directBytes(), v.directBytes()+1, func(ufs.Run) bool { return true })
	}

	ctx, cancel := context.WithCancel(ctx)
	next, end := iter.Pull2(v.Read(ctx, which))
	var c *Chunk
	var err error
	var more bool
	begun := make(chan struct{})
	go func() {
		defer close(begun)
		c, err, more = next()
	}()
	chunks = func(yield func(*Chunk, error) bool) {
		for <-begun; more && yield(c, err); {
			c, err, more = next()
		}
	}
	return chunks, func() {
		cancel()
		<-begun
		end()
	}
}
