package volume

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

// On a mounted volume, a file's blocks are read some time after its inode. If the
// file is deleted or truncated in between, they may hold another file's bytes by
// then. A kernel clears the old pointer on the disk before it uses a block again.
// So bytes are a file's own if its inode still points to them after they were read.

// maxRereads limits how often a chunk is read again when its blocks keep moving.
const maxRereads = 3

// ErrUnknownFile is the damage of a file that may have been replaced as it was read.
var ErrUnknownFile = errors.New("it changed during the dump, and the volume has no generation numbers to show that it is the same file")

var errKeepsMoving = errors.New("its blocks moved each time they were read")

// rechecker checks the chunks of one Read against their files' present inodes.
type rechecker struct {
	v     *Volume
	which ufs.Bitmap
	// planned is the last inode whose blocks have been asked for.
	planned atomic.Uint32
	// pages has inode pages that were read again, by their first inode.
	pages map[ufs.Ino]rereadPage
	// previous is the chunk that was seen last.
	previous Chunk
}

type rereadPage struct {
	tier.Result
	// asked is a moment before the page was read.
	asked time.Time
}

// checkChunk takes each chunk in turn, with a moment by which its bytes had been read.
func (r *rechecker) checkChunk(ctx context.Context, c *Chunk, arrived time.Time) (err error) {
	switch p := &r.previous; {
	case !c.First && (p.Deleted || p.Truncated && !c.Attrs):
		c.Deleted, c.Spans, c.Data, c.Damage = p.Deleted, nil, nil, nil
	case c.cached && c.Damage == nil: // A cached copy was confirmed under the same inode when it was stored.
	case len(c.runs) > 0 || hasIndirect(r.v.Super, c.Inode) && len(c.Spans) == 0:
		err = r.compare(ctx, c, arrived)
	}
	if p := &r.previous; !c.First && p.Truncated {
		c.Truncated, c.Length = true, p.Length
	}
	r.previous = *c
	return err
}

// compare makes sure that a chunk has only its own file's bytes. It reads what has
// moved from its new place, and marks a file that has been deleted or truncated.
func (r *rechecker) compare(ctx context.Context, c *Chunk, arrived time.Time) error {
	v := r.v
	for attempt := 0; ; attempt++ {
		now, asked, err := r.inode(ctx, c.Inode.Ino, arrived)
		switch {
		case err != nil:
			return err
		case !usable(&now.Inode, now.damage) && now.damage != nil:
			c.markDamaged(now.damage)
			return nil
		case attempt == 0 && v.Super.Digest(now.Raw, 0) == v.Super.Digest(c.Inode.Raw, 0):
			// While a file is being written, an indirect block can be ahead of its inode.
			if !hasIndirect(v.Super, &now.Inode) || !v.decision.Unsettled(&now.Inode) {
				return nil
			}
		case c.Inode.Succession(&now.Attr) == ufs.OtherFile:
			c.Deleted, c.Spans, c.Data, c.Damage = true, nil, nil, nil
			return nil
		case c.Inode.Succession(&now.Attr) == ufs.UnknownFile:
			c.markDamaged(ErrUnknownFile)
			return nil
		}
		runs, damage, err := r.presentRuns(ctx, now, c, asked)
		if err != nil {
			return err
		}
		c.markCut(now)
		if slices.Equal(runs, c.runs) {
			return nil
		}
		if attempt == maxRereads {
			c.markDamaged(errKeepsMoving)
			return nil
		}
		if err := r.reread(ctx, c, runs); err != nil {
			return err
		}
		c.Damage, arrived = cmp.Or(damage, c.Damage), time.Now()
	}
}

// markDamaged puts zeros in place of bytes that may be another file's.
func (c *Chunk) markDamaged(why error) { c.Data, c.Damage = make([]byte, len(c.Data)), why }

// markCut notes where the file now ends, if that is within or before the chunk.
// Earlier chunks are not taken back, just as earlier calls of read(2) would not be.
func (c *Chunk) markCut(now *file) {
	start, end := c.Inode.Size, c.Inode.Size
	if len(c.Spans) > 0 {
		last := c.Spans[len(c.Spans)-1]
		if start = c.Spans[0].Offset; !c.Last {
			end = last.Offset + last.Length
		}
	} else if !c.Attrs {
		start = 0
	}
	c.Length = max(start, min(now.Size, end))
	c.Truncated = c.Length < end || c.Attrs && now.ExtSize != c.Inode.ExtSize
}

// inode returns an inode as it has been at some time after since. Reading a page
// costs a seek, so the pages of the files that come next are read along with it.
func (r *rechecker) inode(ctx context.Context, ino ufs.Ino, since time.Time) (_ *file, asked time.Time, _ error) {
	table := &r.v.table
	own := table.pageOf(ino)
	if !r.pages[own.first].asked.After(since) {
		if err := r.readPages(ctx, own); err != nil {
			return nil, asked, err
		}
	}
	p, f := r.pages[own.first], &file{}
	f.damage = table.parse(ino, table.raw(own, p.Data, ino), p.Err, &f.Inode)
	return f, p.asked, nil
}

func (r *rechecker) readPages(ctx context.Context, from page) error {
	table, last := &r.v.table, int64(r.planned.Load())
	wanted := func(yield func(tier.Piece, page) bool) {
		p := from
		for room := table.window; yield(table.piece(table.extent(p)), p) && room > 0; room -= pageBytes {
			next := int64(p.first) + int64(p.count)
			for next <= last && !r.which.Has(ufs.Ino(next)) {
				next++
			}
			if next > last {
				return
			}
			p = table.pageOf(ufs.Ino(next))
		}
	}
	maps.DeleteFunc(r.pages, func(first ufs.Ino, _ rereadPage) bool { return first < from.first })
	asked := time.Now()
	for p, result := range tier.Stream(ctx, r.v.cached, table.window, wanted) {
		if err := fatal(result.Err); err != nil {
			return err
		}
		result.Data = append(r.pages[p.first].Data[:0], result.Data...)
		r.pages[p.first] = rereadPage{result, asked}
	}
	return nil
}

// stampedPiece returns a piece of a file that only an earlier read with the same stamp can serve.
func (r *rechecker) stampedPiece(ino ufs.Ino, stamp uint64) tier.Piece {
	return tier.Piece{Key: tier.Key{Object: uint64(ino)}, Version: r.v.table.verdict.Version, Stamp: stamp, Trust: tier.RAMOnly}
}

// presentRuns returns where an inode now has the bytes of a chunk. Each run's Logical is its place in
// the chunk's Data. Indirect blocks are read again whenever the inode has been, as the time asked shows.
func (r *rechecker) presentRuns(ctx context.Context, now *file, c *Chunk, asked time.Time) (runs []ufs.Run, damage, _ error) {
	walker := cutter{v: r.v, ctx: ctx}
	walker.begin(now, r.stampedPiece(now.Ino, uint64(asked.UnixNano())))
	if c.Attrs {
		if now.ExtSize == c.Inode.ExtSize {
			runs = joinExtents(walker.attrsPiece().Extents)
		}
		return runs, walker.damage, nil
	}
	if len(c.Spans) == 0 {
		return nil, nil, nil
	}
	last := c.Spans[len(c.Spans)-1]
	walker.walk(c.Spans[0].Offset, last.Offset+last.Length, func(run ufs.Run) bool {
		var at int64
		for _, s := range c.Spans {
			if from, to := max(s.Offset, run.Logical), min(s.Offset+s.Length, run.Logical+run.Length); from < to {
				runs = appendRun(runs, at+from-s.Offset, ufs.Extent{Offset: run.Offset + from - run.Logical, Length: to - from})
			}
			at += s.Length
		}
		return true
	})
	return runs, walker.damage, walker.err
}

// joinExtents returns the runs of a piece.
func joinExtents(extents []tier.Extent) (runs []ufs.Run) {
	var at int64
	for _, e := range extents {
		runs, at = appendRun(runs, at, ufs.Extent(e)), at+e.Length
	}
	return runs
}

// appendRun merges neighbours, so that equal places give equal lists.
func appendRun(runs []ufs.Run, at int64, e ufs.Extent) []ufs.Run {
	if n := len(runs) - 1; n >= 0 && runs[n].End() == e.Offset && runs[n].Logical+runs[n].Length == at {
		runs[n].Length += e.Length
		return runs
	}
	return append(runs, ufs.Run{Logical: at, Extent: e})
}

// reread replaces a chunk's bytes with those at runs, and zeros elsewhere.
func (r *rechecker) reread(ctx context.Context, c *Chunk, runs []ufs.Run) error {
	piece := r.stampedPiece(c.Inode.Ino, rand.Uint64())
	spans := make([]ufs.Span, len(runs))
	for i, run := range runs {
		piece.Extents, spans[i] = append(piece.Extents, tier.Extent(run.Extent)), ufs.Span{Offset: run.Logical, Length: run.Length}
	}
	data, err := r.v.cached.Get(ctx, piece)
	if err := fatal(err); err != nil {
		return err
	}
	c.Data, c.runs, c.Damage = make([]byte, len(c.Data)), runs, err
	scatter(c.Data, 0, spans, data)
	return nil
}
