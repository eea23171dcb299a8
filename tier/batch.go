package tier

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/diskcache"
)

const (
	// batchBytes and batchPieces bound a batch. Small files then share the cost
	// of a lookup, a wake-up and a write, and a batch still fits a CPU's cache.
	batchBytes  = MaxPiece
	batchPieces = 256
)

// load is one piece on its way.
type load struct {
	Piece
	batch  *batch
	size   int64
	data   []byte
	origin origin
	entry  diskcache.Entry
	err    error
	// leader is another reader's load of the same piece, whose bytes this one shares.
	leader *load
	// leads says that this load is the one that others may follow.
	leads bool
}

// batch is the unit that moves through the cache: consecutive pieces of one reader.
type batch struct {
	loads   []load
	extents []Extent
	// size is the bytes of all pieces, and once those of the Once pieces.
	size, once int64
	// slab is where a stream's Once pieces go, at this place in its arena. The
	// others belong to the RAM tier.
	slab  []byte
	place Extent
	// heap is what the batch has reserved for pieces bound for the RAM tier.
	heap int64
	// stream is the window that the batch belongs to, or nil.
	stream *window
	urgent bool

	pending atomic.Int32
	// users are the reader and the spiller; the last of them recycles the batch.
	users   atomic.Int32
	failing sync.Mutex
	// arrived runs when every load has its bytes, just before done is closed.
	arrived func()
	done    chan struct{}
	// settled is when that was.
	settled time.Time
}

// fits reports whether the batch can take a piece of this size.
func (b *batch) fits(size int64) bool {
	return len(b.loads) == 0 || len(b.loads) < batchPieces && b.size+size <= batchBytes
}

func (b *batch) add(p *Piece, size int64) {
	first := len(b.extents)
	b.extents = append(b.extents, p.Extents...)
	b.loads = append(b.loads, load{Piece: *p, batch: b, size: size})
	l := &b.loads[len(b.loads)-1]
	l.Extents = b.extents[first:]
	if size > MaxPiece {
		l.size, l.err = 0, errTooLong
	}
	b.size += l.size
	if l.Once {
		b.once += l.size
	}
}

func (b *batch) has(such func(*load) bool) bool {
	for i := range b.loads {
		if such(&b.loads[i]) {
			return true
		}
	}
	return false
}

// wait returns the load's bytes once they are there.
func (l *load) wait(ctx context.Context) ([]byte, error) {
	if l.leader != nil {
		l = l.leader
	}
	select {
	case <-l.batch.done:
		return l.data, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// request is one extent to be read from the source, and where it goes.
type request struct {
	offset int64
	into   []byte
	load   *load
}

func (r request) end() int64 { return r.offset + int64(len(r.into)) }

// fail records that a part of the request could not be read.
func (r request) fail(part Extent, cause error) {
	l := r.load
	l.batch.failing.Lock()
	defer l.batch.failing.Unlock()
	var unread *UnreadError
	if !errors.As(l.err, &unread) {
		unread = &UnreadError{Err: cause}
		l.err = unread
	}
	unread.Extents = append(unread.Extents, part)
}

// finish counts the request as read.
func (r request) finish() {
	if b := r.load.batch; b.pending.Add(-1) == 0 {
		b.arrived()
	}
}
