package tier

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier/source"
)

const (
	// fetchers is how many batches are read from the disk tier at once.
	fetchers = 4
	// spillers is how many batches are compressed and stored at once.
	spillers = 2
	// backlog is how many batches may wait for a fetcher, or for a spiller.
	backlog = 256
	// heartbeat is how often live counters are published and idleness is noticed.
	heartbeat = time.Second
)

// VolumeOptions configures a Volume.
type VolumeOptions struct {
	// Kind names the client, as "dump", in the cache directory's record of the
	// last run. Without it, that record is left alone.
	Kind string
	// RAMOnly goes without the disk tier.
	RAMOnly bool
}

// Volume is one source behind the cache. It is safe for concurrent use.
type Volume struct {
	cache    *Cache
	id       uint32
	kind     string
	source   *source.File
	disk     *diskcache.Volume
	elevator *elevator
	guard    func() bool
	resident residency
	counters counters

	toFetch, toSpill chan *batch
	// prefetching is the bytes that Prefetch has asked for and not yet got.
	prefetching atomic.Int64

	mu      sync.Mutex
	flights map[ramKey]*load

	// storing keeps Close from passing a spill that is under way.
	storing   sync.RWMutex
	unspilled atomic.Int64
	spilled   chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
}

// Volume opens the named volume. The name ties runs together: it finds what
// earlier ones left. The caller still owns src.
func (c *Cache) Volume(name string, src *source.File, o VolumeOptions) *Volume {
	v := &Volume{
		cache: c, kind: o.Kind, source: src,
		toFetch: make(chan *batch, backlog), toSpill: make(chan *batch, backlog),
		flights: map[ramKey]*load{},
		spilled: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	if c.Dir() != "" && !o.RAMOnly {
		if dir := c.openDir(); dir != nil {
			v.disk = dir.Volume(name)
		}
	}
	v.elevator = newElevator(src, c.RAM())
	c.Reserve(v.elevator.memory())
	c.enrol(v, name)
	for range fetchers {
		go v.serve(v.toFetch, v.fetch)
	}
	if v.disk != nil {
		for range spillers {
			go v.serve(v.toSpill, v.store)
		}
		go v.watch()
	}
	return v
}

// Disk returns the volume's disk tier, or nil if it has none.
func (v *Volume) Disk() *diskcache.Volume { return v.disk }

// SetGuard has unchanged asked after each read of the source by Get or
// Prefetch. If it says no, the bytes are dropped, and Get gives [ErrChanged].
// Call it before any read.
func (v *Volume) SetGuard(unchanged func() bool) { v.guard = unchanged }

// Close spills what has been read, and commits it. It does not wait for the source.
func (v *Volume) Close() {
	v.closeOnce.Do(func() {
		v.elevator.stop()
		v.awaitSpills()
		v.storing.Lock()
		close(v.closed)
		v.storing.Unlock()
		if v.disk != nil {
			v.report(v.Stats())
			v.disk.Close()
		}
		v.cache.Reserve(-v.elevator.memory())
		v.cache.retire(v)
	})
}

func (v *Volume) serve(queue <-chan *batch, handle func(*batch)) {
	for {
		select {
		case b := <-queue:
			handle(b)
		case <-v.closed:
			return
		}
	}
}

func (v *Volume) send(queue chan<- *batch, b *batch) {
	select {
	case queue <- b:
	case <-v.closed:
	}
}

// whileOpen runs use unless the disk tier has been closed.
func (v *Volume) whileOpen(use func()) {
	v.storing.RLock()
	defer v.storing.RUnlock()
	select {
	case <-v.closed:
	default:
		use()
	}
}

// watch publishes the counters while they move, and commits when they stop.
func (v *Volume) watch() {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var last Stats
	for busy := false; ; {
		select {
		case <-v.closed:
			return
		case <-ticker.C:
		}
		v.whileOpen(func() {
			now := v.Stats()
			now.WrittenBytes = 0 // reporting writes too
			if now != last {
				v.report(now)
			} else if busy {
				v.disk.Commit()
				v.report(now)
			}
			busy, last = now != last, now
		})
	}
}
