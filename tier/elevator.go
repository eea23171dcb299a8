package tier

import (
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/tier/source"
)

const (
	// A gap is read through when that costs less than another request: up to
	// shortGap always, and up to longGap while the read is still below smallRead.
	shortGap  = 4 << 10
	longGap   = 32 << 10
	smallRead = 64 << 10

	// A jump of more than farJump waits while requests are pouring in, or the
	// head would leave them behind for the next sweep. It waits for a lull of at
	// most maxLull, and no longer than maxLulls of them.
	farJump  = 2 << 20
	maxLull  = 4 * time.Millisecond
	maxLulls = 24
)

// elevator reads requests from the source in rising sweeps, merging neighbours,
// with several reads in flight.
type elevator struct {
	source  *source.File
	readers int
	maxRead int64
	// badInARow counts the sectors that have failed since any read worked.
	badInARow atomic.Int64

	mu      sync.Mutex
	work    sync.Cond
	stopped bool
	// started and idle count readers, which start only when there is work for them.
	started, idle int
	// head is where the sweep has got to. Requests behind it wait for the next.
	head          int64
	ahead, behind requestHeap
	// urgent holds what a reader is waiting for right now.
	urgent requestHeap

	// latency is a running mean of how long a read takes.
	latency                       time.Duration
	lastSubmitted, lastDispatched time.Time
}

// newElevator gives a small window few readers: what is in flight can no longer
// be sorted with what comes next.
func newElevator(src *source.File, ram int64) *elevator {
	e := &elevator{source: src, readers: int(min(max(ram>>22, 4), 16)), maxRead: 512 << 10}
	if ram < 64<<20 {
		e.maxRead = 128 << 10
	}
	e.work.L = &e.mu
	return e
}

func (e *elevator) memory() int64 { return int64(e.readers) * e.maxRead }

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
		go e.read()
	}
}

// stop lets the readers end, and fails what is still queued.
func (e *elevator) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped, e.idle = true, 0
	e.work.Broadcast()
}

func (e *elevator) queued() bool { return len(e.urgent)+len(e.ahead)+len(e.behind) > 0 }

// pause returns how long the next jump should wait. A fast device never does.
func (e *elevator) pause() time.Duration {
	lull := min(e.latency/4, maxLull)
	if lull < time.Millisecond || e.stopped || len(e.urgent) > 0 || len(e.ahead) > 0 && e.ahead[0].offset-e.head < farJump {
		return 0
	}
	return min(time.Until(e.lastSubmitted.Add(lull)), time.Until(e.lastDispatched.Add(maxLulls*lull)))
}

// awaitTurn waits, with e.mu held, until a read is due. It reports false if
// there will be none.
func (e *elevator) awaitTurn() bool {
	for {
		for !e.queued() {
			if e.stopped {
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
func (e *elevator) next(run []request, lastTook time.Duration) (_ []request, span Extent, stopped bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if lastTook > 0 {
		e.latency += (lastTook - e.latency) / 8
	}
	if !e.awaitTurn() {
		e.started--
		return nil, span, true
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
	return run, span, e.stopped
}

// merge takes the queue's lowest request, and those that are worth reading with it.
func (e *elevator) merge(queue *requestHeap, run []request) ([]request, Extent) {
	first := queue.pop()
	start, end := first.offset, first.end()
	run = append(run, first)
	for len(*queue) > 0 {
		r := (*queue)[0]
		gap := r.offset - end
		if r.end()-start > e.maxRead || gap > longGap || gap > shortGap && r.offset-start > smallRead {
			break
		}
		run, end = append(run, queue.pop()), max(end, r.end())
	}
	return run, Extent{Offset: start, Length: end - start}
}

func (e *elevator) read() {
	scratch := make([]byte, e.maxRead+source.Slack)
	var run []request
	var took time.Duration
	for {
		var span Extent
		var stopped bool
		if run, span, stopped = e.next(run[:0], took); len(run) == 0 {
			return
		}
		if stopped || unwanted(run) {
			for _, r := range run {
				r.fail(Extent{Offset: r.offset, Length: int64(len(r.into))}, fs.ErrClosed)
				r.finish()
			}
			continue
		}
		began := time.Now()
		data, err := e.source.ReadBulk(scratch, span.Offset, span.Length)
		took = time.Since(began)
		if err == nil {
			e.badInARow.Store(0)
		}
		for _, r := range run {
			if err == nil {
				copy(r.into, data[r.offset-span.Offset:])
			} else {
				e.salvage(r)
			}
			r.finish()
		}
		clear(run)
	}
}

// unwanted reports whether every request is for a stream that has ended.
func unwanted(run []request) bool {
	for _, r := range run {
		if w := r.load.batch.stream; w == nil || r.load.leads || !w.abandoned.Load() {
			return false
		}
	}
	return true
}
