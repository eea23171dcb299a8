package tier

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// narrowWindow is how many batches are in flight while none needs the source. Reusing
	// so little memory keeps it in the CPU's cache, and touches no fresh pages.
	narrowWindow = 6
	// minWindow lets one batch be read while another is delivered.
	minWindow = 2 * batchBytes
	// An arena's length is a multiple of hugePage, so that the kernel aligns it for huge pages.
	hugePage = 2 << 20
)

// window is the memory of one stream. It holds the batches that have been planned and not
// yet delivered, and the more it holds, the better their reads can be sorted. Its arena is
// mapped outside the Go heap, where it would raise the amount of garbage that is allowed.
type window struct {
	cache *Cache
	arena []byte
	// abandoned tells the planner to stop, and the elevator that nobody wants the Once pieces any more.
	abandoned atomic.Bool
	// changed is signalled when admit may have a new answer.
	changed  chan struct{}
	inFlight sync.WaitGroup

	mu    sync.Mutex
	spare []*batch
	// taken lists the parts of the arena that are in use, by rising offset.
	taken   []Extent
	batches int
	// cost is the memory of the batches in flight. Of that, shared is in pieces that go to the RAM tier.
	cost, shared int64
	// claimed is the window's part of the cache's budget. Of that, reserved is the memory
	// that the window has touched, and that the RAM tier therefore cannot use.
	claimed, reserved int64
	// wideFor is how many more bytes may be admitted beyond the narrow window.
	wideFor int64
}

func newWindow(c *Cache, ahead int64) (*window, error) {
	// A sixteenth is left for the RAM tier, and for the streams that this one depends on.
	size := max(minWindow, min(ahead, c.Spare()/16*15))
	arena, err := unix.Mmap(-1, 0, int(size+hugePage-1)/hugePage*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("reserving %d MiB for reading: %w", size>>20, err)
	}
	adviseHugePages(arena)
	return &window{cache: c, arena: arena[:size], changed: make(chan struct{}, 1)}, nil
}

// emptyBatch returns a batch to fill, and the cost up to which the budget is sure to admit it.
func (w *window) emptyBatch() (b *batch, maxCost int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.claimed < minWindow {
		w.claimed += w.cache.budget.claimUpTo(minWindow-w.claimed, w.claimed)
	}
	if last := len(w.spare) - 1; last >= 0 {
		b, w.spare = w.spare[last], w.spare[:last]
		return b, w.claimed
	}
	return &batch{window: w}, w.claimed
}

// admit waits until the window has room for a filled batch, and gives the batch its slab.
// It reports false once the window is abandoned.
func (w *window) admit(b *batch) bool {
	for ; !w.abandoned.Load(); <-w.changed {
		if w.place(b) {
			w.inFlight.Add(1)
			return true
		}
	}
	return false
}

func (w *window) place(b *batch) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cost+b.cost() > int64(len(w.arena)) || w.batches >= narrowWindow && w.wideFor <= 0 {
		return false
	}
	// The lowest place that fits is chosen, because it is the likeliest to be in the CPU's cache.
	b.place = Extent{Length: (b.once + 63) &^ 63}
	i := 0
	for ; i < len(w.taken) && w.taken[i].Offset-b.place.Offset < b.place.Length; i++ {
		b.place.Offset = w.taken[i].Offset + w.taken[i].Length
	}
	end := b.place.Offset + b.place.Length
	cost, shared := w.cost+b.cost(), w.shared+b.size-b.once
	reserved := max(w.reserved, cost-shared, end)
	if end > int64(len(w.arena)) || !w.grow(reserved+shared, b) {
		return false
	}
	if b.place.Length > 0 {
		w.taken = slices.Insert(w.taken, i, b.place)
	}
	b.slab = w.arena[b.place.Offset:end:end]
	w.batches++
	w.wideFor -= b.cost()
	if reserved > w.reserved {
		w.cache.ram.Reserve(reserved - w.reserved)
	}
	w.cost, w.shared, w.reserved = cost, shared, reserved
	return true
}

// grow raises the window's claim to total, if the budget allows that. An empty
// window may always take a batch: streams feed each other, so none may wait for another.
func (w *window) grow(total int64, b *batch) bool {
	// Once pieces leave some room, which keeps small streams and the RAM tier working.
	var leave int64
	if b.once > 0 {
		leave = w.cache.RAM() / 32
	}
	switch more := total - w.claimed; {
	case more <= 0:
		return true
	case w.batches == 0:
		w.cache.budget.claim(more)
	case !w.cache.budget.tryClaim(more, leave):
		return false
	}
	w.claimed = total
	return true
}

// widen lets the planner run far ahead, because the source is being read.
func (w *window) widen() {
	w.mu.Lock()
	w.wideFor = int64(len(w.arena))
	w.mu.Unlock()
	w.signal()
}

func (w *window) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// remove frees the place of a batch that nobody uses any more.
func (w *window) remove(b *batch) {
	w.mu.Lock()
	if b.place.Length > 0 {
		i := slices.Index(w.taken, b.place)
		w.taken = slices.Delete(w.taken, i, i+1)
	}
	w.batches--
	w.cost -= b.cost()
	w.shared -= b.size - b.once
	// A batch with loads for the RAM tier is not reused, since other readers may still share them.
	if b.heap == 0 && len(w.spare) <= narrowWindow {
		clear(b.loads)
		b.loads, b.extents, b.size, b.once = b.loads[:0], b.extents[:0], 0, 0
		w.spare = append(w.spare, b)
	}
	w.mu.Unlock()
	w.signal()
	w.inFlight.Done()
}

// close waits until no batch is in use, and frees the memory.
func (w *window) close() {
	w.inFlight.Wait()
	_ = unix.Munmap(w.arena[:cap(w.arena)])
	w.cache.ram.Reserve(-w.reserved)
	w.cache.budget.claim(-w.claimed)
}
