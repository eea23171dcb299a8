package volume

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

// lookaheadCost is the memory of a file that waits for its block maps.
const lookaheadCost = 512

var errCrossLinked = errors.New("the files add up to far more than the volume holds; run fsck")

// Span is a stretch of a file that has data.
type Span = ufs.Span

// Chunk is a part of a file. Each file has at least one, which may be empty.
type Chunk struct {
	// Inode has mode 0 if the file was removed after the scan. A snapshot file is
	// shown as empty, since its blocks are the volume's own.
	Inode *ufs.Inode
	// Attrs says that Data is the attribute area. It comes after the data.
	Attrs bool
	// Spans says where Data belongs in the file. What no span covers is a hole.
	Spans []Span
	Data  []byte
	// First and Last mark the ends of the file.
	First, Last bool
	// Damage says why some of the file is zeros or missing.
	Damage error
	// Gone says that the file was deleted while it was read, and Cut that it was
	// truncated to Length. The file's later chunks say the same, and have no data.
	Gone, Cut bool
	Length    int64

	// runs is where Data came from, on a volume that may be written.
	runs    []ufs.Run
	key     tier.Key
	version uint64
	cached  bool
	err     error
}

// Read yields the chosen files by rising inode number, reading far ahead in disk
// order. A chunk is valid until the next.
func (v *Volume) Read(ctx context.Context, which ufs.Bitmap) iter.Seq2[*Chunk, error] {
	return func(yield func(*Chunk, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var c Chunk
		var r tier.Result
		var live *rechecker
		if v.MayBeWritten() {
			live = &rechecker{v: v, which: which, pages: map[ufs.Ino]rereadPage{}}
		}
		for c, r = range tier.Stream(ctx, v.cached, math.MaxInt64, v.plan(ctx, which, live)) {
			if err := cmp.Or(c.err, fatal(r.Err)); err != nil {
				yield(nil, err)
				return
			}
			if len(r.Data) > 0 {
				c.Data = r.Data
				if v.options.audit != nil && r.Err == nil {
					v.options.audit(c.key, c.version, c.Data)
				}
			}
			c.Damage, c.cached = cmp.Or(c.Damage, r.Err), r.Cached
			if live != nil {
				if err := live.see(ctx, &c, r.Arrived); err != nil {
					yield(nil, err)
					return
				}
			}
			if !yield(&c, nil) {
				return
			}
		}
	}
}

// plan yields the pieces of the chosen files. It fetches their block maps a
// window early, so that they ride along with the data before them.
func (v *Volume) plan(ctx context.Context, which ufs.Bitmap, live *rechecker) iter.Seq2[tier.Piece, Chunk] {
	return func(yield func(tier.Piece, Chunk) bool) {
		p := planner{cutter: cutter{v: v, ctx: ctx}, yield: yield, live: live}
		ram := v.options.Cache.RAM()
		var queue []*file
		var queuedBytes int64
		for f, err := range v.files(ctx, which, false) {
			if err != nil {
				p.fail(err)
				return
			}
			if f.Flags&ufs.FlagSnapshot != 0 {
				f.Size, f.Flags = 0, f.Flags&^ufs.FlagSnapshot
			}
			if v.hasMaps(&f.Inode) {
				v.prefetchTopMaps(f)
			}
			queue, queuedBytes = append(queue, f), queuedBytes+min(f.Size, f.Allocated)
			for len(queue) > 1 && queuedBytes-min(queue[0].Size, queue[0].Allocated) > ram || len(queue) > int(ram/32/lookaheadCost) {
				if !p.emit(queue[0]) {
					return
				}
				queue, queuedBytes = queue[1:], queuedBytes-min(queue[0].Size, queue[0].Allocated)
			}
		}
		for _, f := range queue {
			if !p.emit(f) {
				return
			}
		}
	}
}

// directBytes is how much of a file its inode maps by itself.
func (v *Volume) directBytes() int64 { return 12 * v.Super.Span(0) }

func (v *Volume) hasMaps(in *ufs.Inode) bool {
	return in.Size > v.directBytes() && in.Flags&ufs.FlagSnapshot == 0
}

func (v *Volume) prefetchTopMaps(f *file) {
	c := cutter{v: v, voucher: v.vouch(f)}
	_, maps, _ := v.Super.Direct(&f.Inode, nil, nil)
	c.prefetchMaps(maps)
}

type planner struct {
	cutter
	yield func(tier.Piece, Chunk) bool
	// live is nil unless the volume may be written.
	live *rechecker
	// spare is cut up for the spans of chunks, which outlive the cutter's.
	spare    []Span
	inAll    int64
	anyChunk bool
}

func (p *planner) fail(err error) bool {
	p.yield(tier.Piece{}, Chunk{err: err})
	return false
}

func (p *planner) send(piece tier.Piece, c Chunk) bool {
	c.Inode, c.First, c.Damage = &p.file.Inode, !p.anyChunk, p.damage
	c.key, c.version = piece.Key, piece.Version
	p.anyChunk = true
	if p.live != nil {
		c.runs = joinExtents(piece.Extents)
		p.live.planned.Store(uint32(p.file.Ino))
	}
	return p.yield(piece, c)
}

func (p *planner) keep(spans []Span) []Span {
	if len(p.spare) < len(spans) {
		p.spare = make([]Span, max(256, len(spans)))
	}
	kept := p.spare[:copy(p.spare, spans)]
	p.spare = p.spare[len(spans):]
	return kept
}

// emit yields one file's pieces, and reports whether to go on.
func (p *planner) emit(f *file) bool {
	voucher := p.v.vouch(f)
	voucher.Once = !p.v.options.Keep && f.Mode.Type() != ufs.TypeDir
	p.begin(f, voucher)
	p.anyChunk = false
	hasAttrs, ended := f.ExtSize > 0, false
	if target, inline := p.v.Super.InlineLink(&f.Inode); inline {
		ended = !hasAttrs
		if !p.send(tier.Piece{}, Chunk{Spans: p.keep([]Span{{Length: f.Size}}), Data: target, Last: ended}) {
			return false
		}
	}
	if !p.cut(0, f.Size, func(piece tier.Piece, spans []Span, last bool) bool {
		ended = last && !hasAttrs
		return p.send(piece, Chunk{Spans: p.keep(spans), Last: ended})
	}) {
		return p.err != nil && p.fail(p.err)
	}
	if p.inAll += p.mapped; p.inAll > 4*p.v.Super.Size {
		return p.fail(errCrossLinked)
	}
	if ended {
		return true
	}
	var attrs tier.Piece
	if hasAttrs {
		attrs = p.attrsPiece()
	}
	return p.send(attrs, Chunk{Attrs: len(attrs.Extents) > 0, Last: true})
}
