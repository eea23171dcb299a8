//go:build linux

package main

import (
	"math"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A drive models how long reads take.
type drive interface {
	// submit starts a read, and returns a function that blocks until the read is complete.
	submit(off, length int64) (wait func())
	seeks() int64
	reset()
}

func transfer(bytes int64, perSecond float64) time.Duration {
	return time.Duration(float64(bytes) / perSecond * float64(time.Second))
}

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// sleepUntil calls nanosleep, because the runtime's timers round up to 1 ms. It resumes an interrupted sleep.
func sleepUntil(t time.Time) {
	for left := time.Until(t); left > 0; left = time.Until(t) {
		ts := syscall.NsecToTimespec(left.Nanoseconds())
		_ = syscall.Nanosleep(&ts, nil)
	}
}

// instant is a drive that adds no delay and never seeks.
type instant struct{}

func (instant) submit(_, _ int64) func() { return func() {} }
func (instant) seeks() int64             { return 0 }
func (instant) reset()                   {}

// cloud is a network volume. A request takes at least 1 ms, and each second allows 3,000 operations of up to
// 256 KiB, or 125 MiB. Requests overlap freely within those limits.
type cloud struct {
	instant
	mu   sync.Mutex
	free time.Time
}

func (c *cloud) submit(_, length int64) func() {
	ops := (length + 256<<10 - 1) / (256 << 10)
	cost := max(time.Duration(ops)*time.Second/3000, transfer(length, 125<<20))
	c.mu.Lock()
	start := later(c.free, time.Now())
	c.free = start.Add(cost)
	c.mu.Unlock()
	return func() { sleepUntil(start.Add(max(cost, time.Millisecond))) }
}

// hdd is a 7,200 rpm disk with one head, which serves the nearest of up to 32 queued requests first. The image
// spans the whole stroke. The drive reads ahead while idle, and caches the last stretches that it has read.
type hdd struct {
	size  int64
	queue chan request

	mu        sync.Mutex
	stretches []stretch // The oldest is first. The head is at the end of the last.
	free      time.Time
	seekCount int64
}

type request struct {
	off, end int64
	at       time.Time
	done     chan struct{}
}

type stretch struct{ off, end int64 }

const (
	platterRate  = 180e6
	cableRate    = 550e6
	halfTurn     = 4170 * time.Microsecond
	trackSeek    = time.Millisecond
	strokeSeek   = 8 * time.Millisecond
	queueDepth   = 32
	readAhead    = 256 << 10
	stretchCount = 16
	stretchSize  = 2 << 20
)

func newHDD(size int64) *hdd {
	h := &hdd{size: max(size, 1), queue: make(chan request, 1024), stretches: []stretch{{}}}
	go h.run()
	return h
}

func (h *hdd) submit(off, length int64) func() {
	r := request{off, off + length, time.Now(), make(chan struct{})}
	h.queue <- r
	return func() { <-r.done }
}

func (h *hdd) run() {
	var waiting []request
	for {
		for len(waiting) == 0 || len(waiting) < queueDepth && len(h.queue) > 0 {
			waiting = append(waiting, <-h.queue)
		}
		h.mu.Lock()
		next := h.nearest(waiting)
		r := waiting[next]
		finish := h.serve(r)
		h.mu.Unlock()
		waiting = slices.Delete(waiting, next, next+1)
		sleepUntil(finish)
		close(r.done)
	}
}

// nearest picks the cheapest request, unless the oldest has waited half a second.
func (h *hdd) nearest(waiting []request) int {
	if time.Since(waiting[0].at) > time.Second/2 {
		return 0
	}
	best, least := 0, time.Duration(math.MaxInt64)
	for i, r := range waiting {
		if h.cached(r) {
			return i
		}
		if cost, _ := h.reach(r); cost < least {
			best, least = i, cost
		}
	}
	return best
}

func (h *hdd) head() *stretch { return &h.stretches[len(h.stretches)-1] }

func (h *hdd) cached(r request) bool {
	return slices.ContainsFunc(h.stretches, func(s stretch) bool { return s.off <= r.off && r.end <= s.end })
}

// reach returns the time that the head needs to get to r, and whether seeking is faster than reading up to it.
func (h *hdd) reach(r request) (cost time.Duration, seek bool) {
	head := h.head()
	gap := r.off - head.end
	moved := trackSeek + halfTurn + time.Duration(float64(strokeSeek)*math.Sqrt(math.Abs(float64(gap))/float64(h.size)))
	if passed := transfer(max(gap, 0), platterRate); r.off >= head.off && passed < moved {
		return passed, false
	}
	return moved, true
}

func (h *hdd) serve(r request) (finish time.Time) {
	start := later(h.free, r.at)
	head := h.head()
	if !h.free.IsZero() {
		head.end += min(int64(start.Sub(h.free).Seconds()*platterRate), max(0, min(r.end+readAhead-head.end, readAhead)))
	}
	if h.cached(r) {
		h.free = start.Add(transfer(r.end-r.off, cableRate))
		return h.free
	}
	cost, seek := h.reach(r)
	if seek {
		h.seekCount++
		h.stretches = append(h.stretches[max(0, len(h.stretches)-stretchCount+1):], stretch{r.off, r.off})
		head = h.head()
	}
	cost += transfer(r.end-max(r.off, head.end), platterRate)
	head.off, head.end = max(head.off, r.end-stretchSize), r.end
	h.free = start.Add(cost)
	return h.free
}

func (h *hdd) seeks() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.seekCount
}

func (h *hdd) reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stretches, h.free, h.seekCount = []stretch{{}}, time.Time{}, 0
}
