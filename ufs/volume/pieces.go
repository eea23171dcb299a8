package volume

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
)

// A file is cached in pieces. A piece's Part says what it holds:
//
//	0<<56 | n      the data in the n'th ChunkSize of the file, without holes
//	level<<56 | n  the indirect block of that level whose first file block is n
//	4<<56          the attribute area
const (
	// ChunkSize is how much of a file one piece of data covers.
	ChunkSize = 256 << 10

	partShift = 56
	attrsPart = 4 << partShift
	// indirectAhead is how many indirect blocks of one file are fetched ahead of need.
	indirectAhead = 16
	// A changed file of at least hugeFile bytes will probably change again, so it is
	// not worth the thousands of files that it would evict.
	hugeFile = 64 << 20
)

var errLoop = errors.New("its block pointers go round in circles")

// classOf says what a file's data is worth in a full cache.
func classOf(in *ufs.Inode, full bool) tier.Class {
	switch {
	case in.Mode.Type() == ufs.TypeDir:
		return tier.Metadata
	case !full && in.Size < hugeFile:
		return tier.Changed // Tomorrow's incremental will read it again.
	case in.Size < fresh.LargeFile:
		return tier.Small
	}
	return tier.Large
}

// directBytes is how much of a file its inode points to without indirect blocks.
func directBytes(s *ufs.Superblock) int64 { return 12 * s.BytesMapped(0) }

func hasIndirect(s *ufs.Superblock, in *ufs.Inode) bool {
	return in.Size > directBytes(s) && in.Flags&ufs.FlagSnapshot == 0
}

// cutter cuts files into pieces. It reuses its buffers from file to file.
type cutter struct {
	v   *Volume
	ctx context.Context

	file *file
	// template is what all of the file's pieces have in common.
	template tier.Piece
	// damage is the first fault in the file's block pointers. An err ends the reading.
	damage, err error
	// mapped counts the file's bytes so far, and followed has the offsets of its indirect blocks.
	mapped   int64
	followed map[int64]bool

	runs    [4][]ufs.Run
	below   [4][]ufs.Indirect
	extents []tier.Extent
	spans   []ufs.Span
}

func (v *Volume) cutterFor(ctx context.Context, f *file) *cutter {
	c := &cutter{v: v, ctx: ctx}
	c.begin(f, v.template(&f.Inode, f.damage, fresh.LinksUnchecked))
	return c
}

func (c *cutter) begin(f *file, template tier.Piece) {
	c.file, c.template, c.damage, c.mapped, c.followed = f, template, f.damage, 0, nil
}

func (c *cutter) indirectPiece(b ufs.Indirect) tier.Piece {
	p := c.template
	p.Part = uint64(b.Level)<<partShift | uint64(b.Logical/c.v.Super.BytesMapped(0))
	p.Class, p.Once, p.Extents = tier.Metadata, false, []tier.Extent{tier.Extent(b.Extent)}
	return p
}

func (c *cutter) attrsPiece() tier.Piece {
	p := c.template
	p.Part = attrsPart
	extents, err := c.v.Super.AttrExtents(&c.file.Inode, nil)
	if err != nil {
		c.damage = cmp.Or(c.damage, err)
		return p
	}
	for _, e := range extents {
		p.Extents = append(p.Extents, tier.Extent(e))
	}
	return p
}

// walk yields the runs that overlap from..to, in file order. It reports false if it was stopped.
func (c *cutter) walk(from, to int64, yield func(ufs.Run) bool) bool {
	var err error
	c.runs[0], c.below[0], err = c.v.Super.Direct(&c.file.Inode, c.runs[0][:0], c.below[0][:0])
	c.damage = cmp.Or(c.damage, err)
	return c.descend(0, from, to, yield)
}

func (c *cutter) descend(depth int, from, to int64, yield func(ufs.Run) bool) bool {
	s := c.v.Super
	for _, run := range c.runs[depth] {
		if run.Logical < to && run.Logical+run.Length > from && c.count(run.Length) && !yield(run) {
			return false
		}
	}
	below := slices.DeleteFunc(c.below[depth], func(b ufs.Indirect) bool {
		return b.Logical >= to || b.Logical+s.BytesMapped(b.Level) <= from
	})
	for i, block := range below {
		if !c.follow(block) {
			continue
		}
		if i%indirectAhead == 0 && i+1 < len(below) {
			c.prefetchIndirect(below[i:min(i+2*indirectAhead, len(below))])
		}
		piece := c.indirectPiece(block)
		raw, err := c.v.cached.Get(c.ctx, piece)
		if c.err = fatal(err); c.err != nil {
			return false
		}
		if audit := c.v.options.audit; audit != nil && err == nil {
			audit(piece.Key, piece.Version, raw)
		}
		var bad error
		c.runs[depth+1], c.below[depth+1], bad = s.Expand(&c.file.Inode, block, raw, c.runs[depth+1][:0], c.below[depth+1][:0])
		c.damage = cmp.Or(c.damage, err, bad)
		if !c.descend(depth+1, from, to, yield) {
			return false
		}
	}
	return true
}

// count adds to the file's bytes. It reports false, as damage, if they would exceed the volume's size.
func (c *cutter) count(bytes int64) bool {
	if c.mapped+bytes > c.v.Super.Size {
		c.damage = cmp.Or(c.damage, errLoop)
		return false
	}
	c.mapped += bytes
	return true
}

// follow reports false, as damage, if the file has already used this indirect block.
func (c *cutter) follow(block ufs.Indirect) bool {
	if c.followed[block.Offset] {
		c.damage = cmp.Or(c.damage, errLoop)
		return false
	}
	if c.followed == nil {
		c.followed = map[int64]bool{}
	}
	c.followed[block.Offset] = true
	return c.count(block.Length)
}

func (c *cutter) prefetchIndirect(blocks []ufs.Indirect) {
	pieces := make([]tier.Piece, len(blocks))
	for i, b := range blocks {
		pieces[i] = c.indirectPiece(b)
	}
	c.v.cached.Prefetch(pieces)
}

// prefetchTopIndirect starts reading the indirect blocks that the file's inode points to.
func (c *cutter) prefetchTopIndirect() {
	_, blocks, _ := c.v.Super.Direct(&c.file.Inode, nil, nil)
	c.prefetchIndirect(blocks)
}

// cut yields the pieces of data that overlap from..to, with the spans of the
// file that each fills. Both are valid until yield returns.
func (c *cutter) cut(from, to int64, yield func(p tier.Piece, spans []ufs.Span, last bool) bool) bool {
	from, to = from/ChunkSize*ChunkSize, (to+ChunkSize-1)/ChunkSize*ChunkSize
	c.extents, c.spans = c.extents[:0], c.spans[:0]
	flush := func(last bool) bool {
		p := c.template
		p.Part, p.Extents = uint64(c.spans[0].Offset/ChunkSize), c.extents
		if c.damage != nil {
			damaged := c.v.template(&c.file.Inode, c.damage, fresh.LinksUnchecked)
			p.Trust, p.Stamp = damaged.Trust, damaged.Stamp
		}
		ok := yield(p, c.spans, last)
		c.extents, c.spans = c.extents[:0], c.spans[:0]
		return ok
	}
	return c.walk(from, to, func(run ufs.Run) bool {
		for at, end := max(run.Logical, from), min(run.Logical+run.Length, to); at < end; {
			if len(c.spans) > 0 && c.spans[0].Offset/ChunkSize != at/ChunkSize && !flush(false) {
				return false
			}
			length := min(end-at, ChunkSize-at%ChunkSize)
			c.extents = append(c.extents, tier.Extent{Offset: run.Offset + at - run.Logical, Length: length})
			if n := len(c.spans) - 1; n >= 0 && c.spans[n].Offset+c.spans[n].Length == at {
				c.spans[n].Length += length
			} else {
				c.spans = append(c.spans, ufs.Span{Offset: at, Length: length})
			}
			at += length
		}
		return true
	}) && (len(c.spans) == 0 || flush(true))
}

// scatter copies each span's data to its place in a buffer, which starts at the given offset of the file.
func scatter(into []byte, offset int64, spans []ufs.Span, data []byte) {
	for _, s := range spans {
		if start := max(s.Offset, offset); start < min(s.Offset+s.Length, offset+int64(len(into))) {
			copy(into[start-offset:], data[start-s.Offset:s.Length])
		}
		data = data[s.Length:]
	}
}
