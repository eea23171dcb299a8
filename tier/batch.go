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
	// pieceCost is the memory for a piece's bookkeeping, including a client's tag.
	pieceCost = 896
)

// load is the work of fetching one piece.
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
	// leads says that other readers may share this load, and that its bytes go to the RAM tier.
	leads bool
}

// batch is the unit that moves through the cache. It holds consecutive pieces of one reader.
type batch struct {
	loads   []load
	extents []Extent
	// size is the total of all pieces, and once is the total of those marked Once.
	size, once int64
	// slab receives a stream's Once pieces. It is the part of the window's arena at place.
	slab  []byte
	place Extent
	// heap is the memory allocated for the pieces that go to the RAM tier.
	heap int64
	// window is nil for a batch of Get or Prefetch. A batch of Get is urgent.
	window *window
	urgent bool

	// pending counts the requests that the elevator has yet to finish.
	pending atomic.Int32
	// users counts the reader and the spiller. The last of them frees the batch's memory.
	users   atomic.Int32
	failing sync.Mutex
	// arrived runs when every load has its bytes, just before done is closed.
	arrived func()
	done    chan struct{}
	// freed, if it is not nil, is closed once the batch's memory is back in the budget.
	freed     chan struct{}
	arrivedAt time.Time
}

// cost returns the memory that the batch takes while it is in flight.
func (b *batch) cost() int64 { return b.size + int64(len(b.loads))*pieceCost }

// fits reports whether the batch can take a piece of this size, and still cost no more than maxCost.
func (b *batch) fits(size, maxCost int64) bool {
	return len(b.loads) == 0 || len(b.loads) < batchPieces && b.size+size <= batchBytes && b.cost()+size+pieceCost <= maxCost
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

// request is one extent to be read from the source, with the buffer for it.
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
