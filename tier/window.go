package tier

import (
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// narrowWindow is the batches in flight while none needs the device. Reusing
// so few keeps them in the CPU's cache, and touches no fresh memory.
const narrowWindow = 6

// window is the memory of one stream: the batches between planner and reader.
// Its slabs lie outside the Go heap, where they would double the garbage that
// the collector allows.
type window struct {
	cache *Cache
	arena []byte
	// wide is the most batches; the more there are, the better they sort.
	wide int
	// abandoned tells the elevator that nobody wants the Once pieces any more.
	abandoned atomic.Bool
	// changed is signalled when acquire may have become possible.
	changed chan struct{}
	busy    sync.WaitGroup

	mu   sync.Mutex
	free []*batch
	made int
	// wideFor is how many more batches may be taken under the wide limit.
	wideFor int
}

func newWindow(c *Cache, ahead int64) (*window, error) {
	// An eighth stays with the RAM tier, for directories and block maps.
	wide := max(2, int(min(ahead, c.ram.Unreserved()/8*7)/batchCost))
	arena, err := unix.Mmap(-1, 0, wide*batchBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("reserving %d MiB for reading: %w", wide*batchBytes>>20, err)
	}
	adviseHugePages(arena)
	return &window{cache: c, arena: arena, wide: wide, changed: make(chan struct{}, 1)}, nil
}

// acquire waits for an empty batch. It returns nil once stop is closed.
func (w *window) acquire(stop <-chan struct{}) *batch {
	for {
		select {
		case <-stop:
			return nil
		default:
		}
		if b := w.take(); b != nil {
			w.busy.Add(1)
			b.users.Store(1)
			return b
		}
		select {
		case <-w.changed:
		case <-stop:
		}
	}
}

func (w *window) take() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	out := w.made - len(w.free)
	if out >= w.wide || out >= narrowWindow && w.wideFor == 0 {
		return nil
	}
	w.wideFor = max(0, w.wideFor-1)
	if last := len(w.free) - 1; last >= 0 {
		b := w.free[last]
		w.free = w.free[:last]
		return b
	}
	w.cache.Reserve(batchCost)
	start := w.made * batchBytes
	w.made++
	return &batch{stream: w, slab: w.arena[start : start+batchBytes : start+batchBytes]}
}

// widen lets the planner run far ahead, because the device is being read.
func (w *window) widen() {
	w.mu.Lock()
	w.wideFor = w.wide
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
	if b.heap > 0 {
		b = &batch{stream: w, slab: b.slab} // other readers may still follow its loads
	}
	clear(b.loads)
	b.loads, b.extents, b.size = b.loads[:0], b.extents[:0], 0
	w.mu.Lock()
	w.free = append(w.free, b)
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
	_ = unix.Munmap(w.arena)
	w.cache.Reserve(-int64(w.made) * batchCost)
}
