package volume

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
)

// lookaheadCost is the memory for a file that is waiting for its indirect blocks.
const lookaheadCost = 512

var errCrossLinked = errors.New("the files add up to far more than the volume holds; run fsck")

// Chunk is a part of a file. Each file has at least one, which may be empty.
type Chunk struct {
	// Inode has mode 0 if the file was removed after the scan. A snapshot file is
	// shown as empty, since its blocks are the volume's own.
	Inode *ufs.Inode
	// Attrs says that Data is the attribute area. It comes after the data.
	Attrs bool
	// Spans says where Data belongs in the file. What no span covers is a hole.
	Spans []ufs.Span
	Data  []byte
	// First and Last mark the ends of the file.
	First, Last bool
	// Damage says why some of the file is zeros or missing.
	Damage error
	// Deleted says that the file was deleted while it was read, and Truncated that it was
	// truncated to Length. The file's later chunks say the same, and have no data.
	Deleted, Truncated bool
	Length             int64

	// runs says where Data was read from. It is set only on a volume that may be written.
	runs    []ufs.Run
	key     tier.Key
	version uint64
	cached  bool
	err     error
}

// Read yields the chosen files by rising inode number, reading far ahead in disk
// order. A chunk is valid until the next.
func (v *Volume) Read(ctx context.Context, which ufs.Bitmap) iter.Seq2[*Chunk, error] {
	return v.read(ctx, which, fresh.LinksUnchecked)
}

func (v *Volume) read(ctx context.Context, which ufs.Bitmap, check fresh.LinkCheck) iter.Seq2[*Chunk, error] {
	return func(yield func(*Chunk, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var c Chunk
		var r tier.Result
		var live *rechecker
		if v.Source.MayBeWritten() {
			live = &rechecker{v: v, which: which, pages: map[ufs.Ino]rereadPage{}}
		}
		p := &planner{cutter: cutter{v: v, ctx: ctx}, which: which, linkCheck: check, live: live}
		for c, r = range tier.Stream(ctx, v.cached, math.MaxInt64, p.pieces) {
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
				if err := live.checkChunk(ctx, &c, r.Arrived); err != nil {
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

// planner turns the chosen files into pieces, each tagged with the chunk that it will become.
type planner struct {
	cutter
	which     ufs.Bitmap
	linkCheck fresh.LinkCheck
	// live is nil unless the volume may be written.
	live  *rechecker
	yield func(tier.Piece, Chunk) bool
	// spare is the storage for the chunks' spans, which must outlive the cutter's buffer.
	spare []ufs.Span
	// total counts the bytes of all files so far.
	total int64
	// begun says that a chunk of the current file has been sent.
	begun bool
}

// pieces asks for each file's indirect blocks about one window before its data,
// so that they are read in the same sweep as the data of earlier files.
func (p *planner) pieces(yield func(tier.Piece, Chunk) bool) {
	p.yield = yield
	v, ram := p.v, p.v.options.Cache.RAM()
	var queue []*file
	var queuedBytes int64
	for f, err := range v.table.read(p.ctx, p.which, false) {
		if err != nil {
			p.fail(err)
			return
		}
		if f.Flags&ufs.FlagSnapshot != 0 {
			f.Size, f.Flags = 0, f.Flags&^ufs.FlagSnapshot
		}
		if hasIndirect(v.Super, &f.Inode) {
			p.beginFile(f)
			p.prefetchTopIndirect()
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

func (p *planner) beginFile(f *file) {
	template := p.v.template(&f.Inode, f.damage, p.linkCheck)
	template.Once = !p.v.options.Keep && f.Mode.Type() != ufs.TypeDir
	p.begin(f, template)
	p.begun = false
}

func (p *planner) fail(err error) bool {
	p.yield(tier.Piece{}, Chunk{err: err})
	return false
}

func (p *planner) send(piece tier.Piece, c Chunk) bool {
	c.Inode, c.First, c.Damage = &p.file.Inode, !p.begun, p.damage
	c.key, c.version = piece.Key, piece.Version
	p.begun = true
	if p.live != nil {
		c.runs = joinExtents(piece.Extents)
		p.live.planned.Store(uint32(p.file.Ino))
	}
	return p.yield(piece, c)
}

func (p *planner) keep(spans []ufs.Span) []ufs.Span {
	if len(p.spare) < len(spans) {
		p.spare = make([]ufs.Span, max(256, len(spans)))
	}
	kept := p.spare[:copy(p.spare, spans)]
	p.spare = p.spare[len(spans):]
	return kept
}

// emit yields one file's pieces, and reports whether to go on.
func (p *planner) emit(f *file) bool {
	p.beginFile(f)
	hasAttrs, ended := f.ExtSize > 0, false
	if target, inline := p.v.Super.InlineLink(&f.Inode); inline {
		ended = !hasAttrs
		if !p.send(tier.Piece{}, Chunk{Spans: p.keep([]ufs.Span{{Length: f.Size}}), Data: target, Last: ended}) {
			return false
		}
	}
	if !p.cut(0, f.Size, func(piece tier.Piece, spans []ufs.Span, last bool) bool {
		ended = last && !hasAttrs
		return p.send(piece, Chunk{Spans: p.keep(spans), Last: ended})
	}) {
		return p.err != nil && p.fail(p.err)
	}
	if p.total += p.mapped; p.total > 4*p.v.Super.Size {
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
