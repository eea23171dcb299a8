package tier

import (
	"context"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/tier/source"
)

const (
	// While requests keep arriving, the elevator delays a seek of more than longSeek, since
	// those that it passes must wait for the next sweep. It seeks once no request has come
	// for a moment of at most maxLull, or after maxLulls such moments.
	longSeek = 2 << 20
	maxLull  = 4 * time.Millisecond
	maxLulls = 24
)

// elevator reads requests from the source in sweeps of rising offsets. It merges
// neighbouring requests, and keeps several reads in flight.
type elevator struct {
	readLimits
	source source.Source
	hints  source.Hints
	// open ends when the volume is closed. Every request fails from then on.
	open context.Context
	// badInARow counts the sectors that have failed since any read worked.
	badInARow atomic.Int64

	mu   sync.Mutex
	work sync.Cond
	// started and idle count the reader goroutines, which start only when there is work for them.
	started, idle int
	// head is the offset that the sweep has reached. Requests behind it wait for the next sweep.
	head          int64
	ahead, behind requestHeap
	// urgent holds the requests that a caller of Get is waiting for. They go first.
	urgent requestHeap

	// readTime is a running mean of how long a read takes.
	readTime                      time.Duration
	lastSubmitted, lastDispatched time.Time
}

func newElevator(open context.Context, src source.Source, ram int64) *elevator {
	e := &elevator{readLimits: limitsFor(src.Hints(), ram), source: src, hints: src.Hints(), open: open}
	e.work.L = &e.mu
	context.AfterFunc(open, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.idle = 0
		e.work.Broadcast()
	})
	return e
}

func (e *elevator) submit(requests []request, urgent bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.lastSubmitted = time.Now(); !e.queued() {
		e.lastDispatched = e.lastSubmitted
	}
	for _, r := range requests {
		for int64(len(r.into)) > e.maxRead {
			r.load.batch.pending.Add(1)
			e.enqueue(request{offset: r.offset, into: r.into[:e.maxRead], load: r.load}, urgent)
			r.offset, r.into = r.offset+e.maxRead, r.into[e.maxRead:]
		}
		e.enqueue(r, urgent)
	}
	e.wake()
}

func (e *elevator) enqueue(r request, urgent bool) {
	switch {
	case urgent:
		e.urgent.push(r)
	case r.offset >= e.head:
		e.ahead.push(r)
	default:
		e.behind.push(r)
	}
}

// wake gets one more reader to look for work.
func (e *elevator) wake() {
	if e.idle > 0 {
		e.idle--
		e.work.Signal()
	} else if e.started < e.readers {
		e.started++
		go e.serve()
	}
}

func (e *elevator) queued() bool { return len(e.urgent)+len(e.ahead)+len(e.behind) > 0 }

// pause returns how long to delay the next seek. It is zero for a fast disk, and for a remote source.
func (e *elevator) pause() time.Duration {
	lull := min(e.readTime/4, maxLull)
	nextIsNear := len(e.ahead) > 0 && e.ahead[0].offset-e.head < longSeek
	if lull < time.Millisecond || e.hints.Latency > 0 || len(e.urgent) > 0 || nextIsNear || e.open.Err() != nil {
		return 0
	}
	return min(time.Until(e.lastSubmitted.Add(lull)), time.Until(e.lastDispatched.Add(maxLulls*lull)))
}

// awaitTurn waits, with e.mu held, until a read is due. It reports false once
// the volume is closed and no request is left.
func (e *elevator) awaitTurn() bool {
	for {
		for !e.queued() {
			if e.open.Err() != nil {
				return false
			}
			e.idle++
			e.work.Wait()
		}
		pause := e.pause()
		if pause <= 0 {
			return true
		}
		e.mu.Unlock()
		time.Sleep(pause)
		e.mu.Lock()
	}
}

// next waits for the requests that the next read will cover. It returns none
// when the reader should end.
func (e *elevator) next(run []request, lastTook time.Duration) (_ []request, span Extent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if lastTook > 0 {
		e.readTime += (lastTook - e.readTime) / 8
	}
	if !e.awaitTurn() {
		e.started--
		return nil, span
	}
	e.lastDispatched = time.Now()
	if len(e.urgent) > 0 {
		run, span = e.merge(&e.urgent, run)
	} else {
		if len(e.ahead) == 0 {
			e.ahead, e.behind = e.behind, e.ahead
		}
		run, span = e.merge(&e.ahead, run)
		e.head = span.Offset
	}
	if e.queued() {
		e.wake()
	}
	return run, span
}

// merge takes the queue's lowest request, and those that are worth reading with it.
func (e *elevator) merge(queue *requestHeap, run []request) ([]request, Extent) {
	first := queue.pop()
	start, end := first.offset, first.end()
	run = append(run, first)
	for len(*queue) > 0 {
		r := (*queue)[0]
		gap := r.offset - end
		if r.end()-start > e.maxRead || gap > e.longGap || gap > e.shortGap && r.offset-start > e.smallRead {
			break
		}
		run, end = append(run, queue.pop()), max(end, r.end())
	}
	return run, Extent{Offset: start, Length: end - start}
}

// serve is the loop of one reader goroutine.
func (e *elevator) serve() {
	scratch := make([]byte, e.maxRead+e.hints.Slack())
	var run []request
	var took time.Duration
	for {
		var span Extent
		if run, span = e.next(run[:0], took); len(run) == 0 {
			return
		}
		buffer, from := e.hints.Align(scratch, span.Offset, span.Length, e.source.Size())
		err := fs.ErrClosed
		wanted := e.open.Err() == nil && slices.ContainsFunc(run, request.wanted)
		if wanted {
			began := time.Now()
			if err = e.source.Read(e.open, buffer, from); err == nil {
				e.badInARow.Store(0)
			}
			took = time.Since(began)
		}
		for _, r := range run {
			switch {
			case err == nil:
				copy(r.into, buffer[r.offset-from:])
			case wanted:
				e.salvage(r, scratch)
			default:
				r.fail(Extent{Offset: r.offset, Length: int64(len(r.into))}, err)
			}
			r.finish()
		}
		clear(run)
	}
}

// wanted is false if the request serves only a stream that has ended.
func (r request) wanted() bool {
	w := r.load.batch.window
	return w == nil || r.load.leads || !w.abandoned.Load()
}
