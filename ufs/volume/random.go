package volume

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const (
	// A Reader's calls look at the source at most once in checkInterval, since even a stat may be slow.
	// In between they serve only cached bytes of the old state, because each read of the source is checked too.
	checkInterval = 5 * time.Millisecond
	// A device's superblock is read at most once in superblockInterval, to notice that it has been mounted.
	superblockInterval = 250 * time.Millisecond
)

// ErrChanged is what a Reader returns once the source has changed. Open the volume again to see the new state.
var ErrChanged = tier.ErrChanged

// Reader reads a volume's files at random. It is safe for concurrent use. Unlike
// [Volume.Read], which carries on when the source changes, its calls then return ErrChanged.
type Reader struct {
	Super *ufs.Superblock
	// Dirs has the inodes that hold a directory.
	Dirs ufs.Bitmap

	v       *Volume
	changed atomic.Bool
	// lastChecked is when the last look at the source began, in Unix nanoseconds.
	lastChecked atomic.Int64
}

// OpenReader scans the volume. The caller still owns t.
func OpenReader(ctx context.Context, t *locate.Target, o Options) (*Reader, error) {
	v, err := Open(ctx, t, o)
	if err != nil {
		return nil, err
	}
	r := &Reader{Super: v.Super, Dirs: v.Dirs, v: v}
	v.cached.SetGuard(func(ctx context.Context) bool { return !r.checkSource(ctx) })
	return r, nil
}

// Close commits what was read to the disk tier.
func (r *Reader) Close() { r.v.Close() }

// Changed reports whether the source is known to have changed since it was opened.
func (r *Reader) Changed() bool { return r.checkSource(context.Background()) }

func (r *Reader) checkSource(ctx context.Context) (changed bool) {
	if r.changed.Load() || r.v.Source.Image == 0 && r.checkedWithin(superblockInterval) {
		return r.changed.Load()
	}
	began := time.Now()
	if r.v.Monitor.sourceDiffers(ctx) {
		r.changed.Store(true)
	}
	r.lastChecked.Store(began.UnixNano())
	return r.changed.Load()
}

func (r *Reader) checkedWithin(d time.Duration) bool {
	return time.Since(time.Unix(0, r.lastChecked.Load())).Abs() < d
}

// begin returns a cutter for a file, or ErrChanged. The check of the source does
// not use ctx, because a cancelled read would pass for a change.
func (r *Reader) begin(ctx context.Context, in *ufs.Inode) (*cutter, error) {
	if r.changed.Load() || !r.checkedWithin(checkInterval) && r.Changed() {
		return nil, ErrChanged
	}
	return r.v.cutterFor(ctx, &file{Inode: *in}), nil
}

// Inode returns an inode as the scan saw it. One that is held in memory needs no read
// that could mix it with a newer state, so it is refused only after a change has been seen.
func (r *Reader) Inode(ctx context.Context, ino ufs.Ino) (*ufs.Inode, error) {
	if r.changed.Load() {
		return nil, ErrChanged
	}
	if !r.v.InUse.Has(ino) {
		return nil, fmt.Errorf("inode %d: %w", ino, r.v.WhyLost(ino))
	}
	table := &r.v.table
	raw := table.held(ino)
	if raw == nil {
		p := table.pageOf(ino)
		data, err := r.v.cached.Get(ctx, table.piece(table.extent(p)))
		if fatal(err) != nil {
			return nil, err
		}
		raw = slices.Clone(table.raw(p, data, ino))
		if err := r.checkInode(ino, raw); err != nil {
			return nil, err
		}
	}
	in := new(ufs.Inode)
	return in, table.parse(ino, raw, nil, in)
}

func (r *Reader) checkInode(ino ufs.Ino, raw []byte) error {
	if !r.v.Monitor.asScanned(ino, raw) {
		r.changed.Store(true)
		return ErrChanged
	}
	return nil
}

// recheck reads an inode again after its data, where nothing else would show
// that the blocks have passed to another file.
func (r *Reader) recheck(ctx context.Context, in *ufs.Inode) error {
	if !r.v.Source.Live() || r.v.Source.Image != 0 {
		return nil
	}
	raw := make([]byte, r.Super.InodeSize)
	if err := r.v.cached.ReadSource(ctx, raw, r.Super.InodeOffset(in.Ino)); err != nil {
		return err
	}
	return r.checkInode(in.Ino, raw)
}

// ReadAt reads from a file, directory or symlink, like io.ReaderAt.
func (r *Reader) ReadAt(ctx context.Context, in *ufs.Inode, p []byte, offset int64) (int, error) {
	c, err := r.begin(ctx, in)
	if err != nil {
		return 0, err
	}
	if offset >= in.Size {
		return 0, io.EOF
	}
	into := p[:min(int64(len(p)), in.Size-offset)]
	clear(into)
	if target, inline := r.Super.InlineLink(in); inline {
		copy(into, target[offset:])
	} else if in.Flags&ufs.FlagSnapshot == 0 {
		c.cut(offset, offset+int64(len(into)), func(piece tier.Piece, spans []ufs.Span, _ bool) bool {
			var data []byte
			if data, c.err = r.v.cached.Get(ctx, piece); c.err == nil {
				scatter(into, offset, spans, data)
			}
			return c.err == nil
		})
		if err := cmp.Or(c.err, c.damage, r.recheck(ctx, in)); err != nil {
			return 0, err
		}
	}
	if len(into) < len(p) {
		return len(into), io.EOF
	}
	return len(into), nil
}

// AttrArea returns a file's extended attributes, for [ufs.ExtAttrs]. The caller must not write to them.
func (r *Reader) AttrArea(ctx context.Context, in *ufs.Inode) ([]byte, error) {
	c, err := r.begin(ctx, in)
	if err != nil || in.ExtSize == 0 {
		return nil, err
	}
	area, err := r.v.cached.Get(ctx, c.attrsPiece())
	return area, cmp.Or(err, c.damage, r.recheck(ctx, in))
}

// Runs yields the file's runs of data that overlap the range from..to.
func (r *Reader) Runs(ctx context.Context, in *ufs.Inode, from, to int64) iter.Seq2[ufs.Run, error] {
	return func(yield func(ufs.Run, error) bool) {
		c, err := r.begin(ctx, in)
		stopped := false
		if err == nil {
			c.walk(from, to, func(run ufs.Run) bool {
				stopped = c.damage == nil && !yield(run, nil)
				return c.damage == nil && !stopped
			})
			err = cmp.Or(c.err, c.damage)
		}
		if err != nil && !stopped {
			yield(ufs.Run{}, err)
		}
	}
}

// Range is a part of a file.
type Range struct {
	Inode    *ufs.Inode
	From, To int64
}

// Prefetch starts reading ranges into the RAM tier, in disk order. It waits only
// for their indirect blocks.
func (r *Reader) Prefetch(ctx context.Context, ranges []Range) {
	for _, part := range ranges {
		_, indirect, _ := r.Super.Direct(part.Inode, nil, nil)
		indirect = slices.DeleteFunc(indirect, func(b ufs.Indirect) bool { return b.Logical >= part.To+ChunkSize })
		if len(indirect) > 0 {
			c, err := r.begin(ctx, part.Inode)
			if err != nil {
				return
			}
			c.prefetchIndirect(indirect)
		}
	}
	// No data is asked for until all indirect blocks are here. They would queue
	// behind it, and their files would then need a second sweep.
	var pieces []tier.Piece
	for _, part := range ranges {
		c, err := r.begin(ctx, part.Inode)
		if err != nil {
			return
		}
		if part.Inode.Flags&ufs.FlagSnapshot == 0 {
			c.cut(part.From, min(part.To, part.Inode.Size), func(p tier.Piece, _ []ufs.Span, _ bool) bool {
				p.Extents = slices.Clone(p.Extents)
				pieces = append(pieces, p)
				return true
			})
		}
	}
	r.v.cached.Prefetch(pieces)
}
