package tier

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// narrowWindow is the batches in flight while none needs the device. Reusing
	// so little memory keeps it in the CPU's cache, and touches no fresh pages.
	narrowWindow = 6
	// A mapping of whole huge pages is aligned for them.
	hugePage = 2 << 20
	// pieceCost is the bookkeeping of a piece, with a client's tag and what that
	// points to.
	pieceCost = 896
)

// window is the memory of one stream: the batches between planner and reader.
// The more it holds, the better they sort. Its arena lies outside the Go heap,
// where it would add to the garbage that the collector allows.
type window struct {
	cache *Cache
	arena []byte
	// abandoned tells the elevator that nobody wants the Once pieces any more.
	abandoned atomic.Bool
	// changed is signalled when admit may have become possible.
	changed chan struct{}
	busy    sync.WaitGroup

	mu    sync.Mutex
	spare []*batch
	// taken is the parts of the arena in use, by rising offset.
	taken   []Extent
	batches int
	// cost is the memory of the batches in flight, and outside the part of it that
	// is not bound for the RAM tier. reserved is the most that part has been.
	cost, outside, reserved int64
	// wideFor is how much more may be admitted beyond the narrow window.
	wideFor int64
}

func newWindow(c *Cache, ahead int64) (*window, error) {
	// A sixteenth stays with the RAM tier, for directories and block maps.
	size := max(2*batchBytes, min(ahead, c.ram.Unreserved()/16*15))
	arena, err := unix.Mmap(-1, 0, int(size+hugePage-1)/hugePage*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("reserving %d MiB for reading: %w", size>>20, err)
	}
	adviseHugePages(arena)
	return &window{cache: c, arena: arena[:size], changed: make(chan struct{}, 1)}, nil
}

func (w *window) emptyBatch() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.spare) - 1
	if last < 0 {
		return &batch{stream: w}
	}
	b := w.spare[last]
	w.spare = w.spare[:last]
	return b
}

// admit waits until the window has room for a filled batch, and gives it its slab.
// It reports false once stop is closed.
func (w *window) admit(b *batch, stop <-chan struct{}) bool {
	for {
		select {
		case <-stop:
			return false
		default:
		}
		if w.place(b) {
			w.busy.Add(1)
			b.users.Store(1)
			return true
		}
		select {
		case <-w.changed:
		case <-stop:
		}
	}
}

func (b *batch) cost() int64 { return b.size + int64(len(b.loads))*pieceCost }

func (w *window) place(b *batch) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cost+b.cost() > int64(len(w.arena)) || w.batches >= narrowWindow && w.wideFor <= 0 {
		return false
	}
	// The lowest place that fits is the one most recently used.
	b.place = Extent{Length: (b.once + 63) &^ 63}
	i := 0
	for ; i < len(w.taken) && w.taken[i].Offset-b.place.Offset < b.place.Length; i++ {
		b.place.Offset = w.taken[i].Offset + w.taken[i].Length
	}
	end := b.place.Offset + b.place.Length
	if end > int64(len(w.arena)) {
		return false
	}
	if b.place.Length > 0 {
		w.taken = slices.Insert(w.taken, i, b.place)
	}
	b.slab = w.arena[b.place.Offset:end:end]
	w.batches++
	w.cost += b.cost()
	w.wideFor -= b.cost()
	w.outside += b.cost() - (b.size - b.once)
	if need := max(w.outside, end); need > w.reserved {
		w.cache.Reserve(need - w.reserved)
		w.reserved = need
	}
	return true
}

// widen lets the planner run far ahead, because the device is being read.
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

// release ends one user's use of a batch that has arrived.
func (w *window) release(b *batch) {
	if b.users.Add(-1) > 0 {
		return
	}
	w.mu.Lock()
	if b.place.Length > 0 {
		i := slices.Index(w.taken, b.place)
		w.taken = slices.Delete(w.taken, i, i+1)
	}
	w.batches--
	w.cost -= b.cost()
	w.outside -= b.cost() - (b.size - b.once)
	// Other readers may still follow loads that were bound for the RAM tier.
	if b.heap == 0 && len(w.spare) <= narrowWindow {
		clear(b.loads)
		b.loads, b.extents, b.size, b.once = b.loads[:0], b.extents[:0], 0, 0
		w.spare = append(w.spare, b)
	}
	w.mu.Unlock()
	w.signal()
	w.busy.Done()
}

// discard releases a batch that may still be on its way.
func (w *window) discard(b *batch) {
	go func() {
		<-b.done
		w.release(b)
	}()
}

// close waits until no batch is in use, and frees the memory.
func (w *window) close() {
	w.busy.Wait()
	_ = unix.Munmap(w.arena[:cap(w.arena)])
	w.cache.Reserve(-w.reserved)
}
