package volume

import (
	"context"
	"iter"

	"github.com/warmdump/warmdump/ufs"
)

// Directories lie all over the disk, so reading them takes a sweep that passes over
// every file. The methods in this file use that sweep to read the first files too.

// PrefetchIndirect starts reading the indirect blocks that Read will need first.
func (v *Volume) PrefetchIndirect(ctx context.Context) {
	forFirstIndirect(ctx, v, (*cutter).prefetchTopIndirect)
}

func forFirstIndirect(ctx context.Context, v *Volume, do func(*cutter)) {
	for _, ino := range v.firstIndirect {
		if raw := v.table.held(ino); raw != nil {
			var f file
			f.damage = v.table.parse(ino, raw, nil, &f.Inode)
			do(v.cutterFor(ctx, &f))
		}
	}
}

// CanReadEarly reports whether ReadEarly would pay. The directories must fit in RAM
// beside its window, and the files must not change while they wait there.
func (v *Volume) CanReadEarly() bool {
	return !v.Source.Live() && v.dirBytes <= v.options.Cache.RAM()/32
}

// ReadEarly is like Read, but starts reading at once. Call stop when done with the chunks.
func (v *Volume) ReadEarly(ctx context.Context, which ufs.Bitmap) (chunks iter.Seq2[*Chunk, error], stop func()) {
	// The indirect blocks are awaited first, because data that waited for them would miss the sweep.
	v.PrefetchIndirect(ctx)
	forFirstIndirect(ctx, v, func(c *cutter) {
		c.walk(directBytes(v.Super), directBytes(v.Super)+1, func(ufs.Run) bool { return true })
	})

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
