package volume

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Reader reads a volume's files at random.
type Reader struct{ *Volume }

// OpenReader scans the volume. The caller still owns t.
func OpenReader(ctx context.Context, t *locate.Target, o Options) (*Reader, error) {
	v, err := Open(ctx, t, o)
	if err != nil {
		return nil, err
	}
	return &Reader{v}, nil
}

// The calls in this file are safe for concurrent use, and give ErrChanged once
// the source has changed.

// Inode returns an inode as the scan saw it. One that is held in memory cannot
// be mixed with anything newer, so it is refused only for a change already seen.
func (v *Volume) Inode(ctx context.Context, ino ufs.Ino) (*ufs.Inode, error) {
	if v.guarded.Store(true); v.changed.Load() {
		return nil, ErrChanged
	}
	if !v.InUse.Has(ino) {
		return nil, fmt.Errorf("inode %d: %w", ino, v.WhyLost(ino))
	}
	raw := v.held(ino)
	if raw == nil {
		p := v.pageOf(ino)
		piece := v.structure(v.pageExtent(p))
		data, err := v.cached.Get(ctx, piece)
		if fatal(err) != nil {
			return nil, err
		}
		raw = slices.Clone(data[int(ino-p.first)*v.Super.InodeSize:][:v.Super.InodeSize])
		if err := v.stillAsScanned(ino, raw); err != nil {
			return nil, err
		}
	}
	in := new(ufs.Inode)
	return in, v.parse(ino, raw, nil, in)
}

// guardEvery spares most calls a look at the source, which may be slow to stat.
// In between, only cached bytes of the old state are served: each read of the
// source is checked on its own.
const guardEvery = 5 * time.Millisecond

func (v *Volume) guard() error {
	if v.guarded.Store(true); v.changed.Load() || !v.checkedWithin(guardEvery) && v.Changed() {
		return ErrChanged
	}
	return nil
}

func (v *Volume) stillAsScanned(ino ufs.Ino, raw []byte) error {
	if !v.survey.scanned(ino, v.Super.Digest(raw, 0)) {
		v.changed.Store(true)
		return ErrChanged
	}
	return nil
}

// recheck reads an inode again after its data, where nothing else would show
// that the blocks have passed to another file.
func (v *Volume) recheck(in *ufs.Inode) error {
	if !v.Live() || v.fresh.now.Image != 0 {
		return nil
	}
	raw := make([]byte, v.Super.InodeSize)
	if _, err := v.target.Source.ReadAt(raw, v.Super.InodeOffset(in.Ino)); err != nil {
		return err
	}
	return v.stillAsScanned(in.Ino, raw)
}

func (v *Volume) cutterFor(ctx context.Context, in *ufs.Inode) *cutter {
	c, f := &cutter{v: v, ctx: ctx}, &file{Inode: *in}
	c.begin(f, v.vouch(f))
	return c
}

// ReadAt reads from a file, directory or symlink, like io.ReaderAt.
func (v *Volume) ReadAt(ctx context.Context, in *ufs.Inode, p []byte, offset int64) (int, error) {
	if err := v.guard(); err != nil {
		return 0, err
	}
	if offset >= in.Size {
		return 0, io.EOF
	}
	into := p[:min(int64(len(p)), in.Size-offset)]
	clear(into)
	if target, inline := v.Super.InlineLink(in); inline {
		copy(into, target[offset:])
	} else if in.Flags&ufs.FlagSnapshot == 0 {
		c := v.cutterFor(ctx, in)
		c.cut(offset, offset+int64(len(into)), func(piece tier.Piece, spans []Span, _ bool) bool {
			var data []byte
			if data, c.err = v.cached.Get(ctx, piece); c.err == nil {
				scatter(into, offset, spans, data)
			}
			return c.err == nil
		})
		if err := cmp.Or(c.err, c.damage, v.recheck(in)); err != nil {
			return 0, err
		}
	}
	if len(into) < len(p) {
		return len(into), io.EOF
	}
	return len(into), nil
}

// AttrArea returns a file's extended attributes, for [ufs.ExtAttrs]. It is read-only.
func (v *Volume) AttrArea(ctx context.Context, in *ufs.Inode) ([]byte, error) {
	if err := v.guard(); err != nil || in.ExtSize == 0 {
		return nil, err
	}
	c := v.cutterFor(ctx, in)
	area, err := v.cached.Get(ctx, c.attrsPiece())
	return area, cmp.Or(err, c.damage, v.recheck(in))
}

// Runs yields where the file has data, for those runs that overlap from..to.
func (v *Volume) Runs(ctx context.Context, in *ufs.Inode, from, to int64) iter.Seq2[ufs.Run, error] {
	return func(yield func(ufs.Run, error) bool) {
		c := v.cutterFor(ctx, in)
		if c.err = v.guard(); c.err == nil {
			stopped := false
			c.walk(from, to, func(run ufs.Run) bool {
				stopped = c.damage == nil && !yield(run, nil)
				return c.damage == nil && !stopped
			})
			if stopped {
				return
			}
		}
		if err := cmp.Or(c.err, c.damage); err != nil {
			yield(ufs.Run{}, err)
		}
	}
}

// Range is a stretch of a file.
type Range struct {
	Inode    *ufs.Inode
	From, To int64
}

// Prefetch starts reading ranges into the RAM tier, in disk order. It waits only
// for their block maps.
func (v *Volume) Prefetch(ctx context.Context, ranges []Range) {
	if v.guard() != nil {
		return
	}
	for _, r := range ranges {
		_, maps, _ := v.Super.Direct(r.Inode, nil, nil)
		maps = slices.DeleteFunc(maps, func(b ufs.Indirect) bool { return b.Logical >= r.To+ChunkSize })
		if len(maps) > 0 {
			v.cutterFor(ctx, r.Inode).prefetchMaps(maps)
		}
	}
	// Nothing starts before the maps are here: they would queue behind it, and
	// their files would then need a second sweep.
	var pieces []tier.Piece
	for _, r := range ranges {
		if r.Inode.Flags&ufs.FlagSnapshot != 0 {
			continue
		}
		v.cutterFor(ctx, r.Inode).cut(r.From, min(r.To, r.Inode.Size), func(p tier.Piece, _ []Span, _ bool) bool {
			p.Extents = slices.Clone(p.Extents)
			pieces = append(pieces, p)
			return true
		})
	}
	v.cached.Prefetch(pieces)
}
