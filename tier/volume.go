package tier

import (
	"context"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier/source"
)

const (
	// fetchers is how many batches are read from the disk tier at once.
	fetchers = 4
	// spillers is how many batches are compressed and stored at once.
	spillers = 2
	// heartbeat is how often the counters are published, and an idle volume is noticed.
	heartbeat = time.Second
)

// VolumeOptions configures a Volume.
type VolumeOptions struct {
	// Kind names the client, such as "dump", in the cache directory's record of the
	// last run. If it is empty, that record is left as it is.
	Kind string
	// RAMOnly turns the disk tier off for this volume.
	RAMOnly bool
}

// Volume is one source behind the cache. It is safe for concurrent use.
type Volume struct {
	cache    *Cache
	name     unique.Handle[string]
	kind     string
	source   source.Source
	disk     *diskcache.Volume
	elevator *elevator
	guard    atomic.Pointer[func(context.Context) bool]
	resident residentBackoff
	counters counters

	toFetch, toSpill *queue
	// prefetching counts the bytes that Prefetch has asked for and not yet received.
	prefetching atomic.Int64
	// directReads counts the calls of ReadSource that have returned.
	directReads atomic.Int64

	mu sync.Mutex
	// flights has the loads in progress that other readers may share.
	flights map[ramKey]*load

	// open ends, with fs.ErrClosed as its cause, when Close begins.
	open       context.Context
	beginClose context.CancelCauseFunc
	closeOnce  sync.Once
	reporter   sync.WaitGroup
}

// Volume opens the named volume. It finds what earlier runs have cached under
// the same name. The caller still owns src.
func (c *Cache) Volume(name string, src source.Source, o VolumeOptions) *Volume {
	v := &Volume{cache: c, name: unique.Make(name), kind: o.Kind, source: src, flights: map[ramKey]*load{}}
	v.open, v.beginClose = context.WithCancelCause(context.Background())
	if c.Dir() != "" && !o.RAMOnly {
		if dir := c.openDir(); dir != nil {
			v.disk = dir.Volume(name)
		}
	}
	v.elevator = newElevator(v.open, src, c.RAM())
	v.toFetch = newQueue(v.open, fetchers, v.fetch)
	if v.disk != nil {
		v.toSpill = newQueue(v.open, spillers, v.store)
		v.reporter.Go(v.reportWhileOpen)
	}
	c.Reserve(v.elevator.memory())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[v] = struct{}{}
	return v
}

// SetGuard has unchanged called after each read of the source by Get or Prefetch.
// If it returns false, the bytes are dropped, and Get returns [ErrChanged].
func (v *Volume) SetGuard(unchanged func(context.Context) bool) { v.guard.Store(&unchanged) }

// Close stores and commits what has been read. Streams end with [fs.ErrClosed], and so do
// reads that need the source. If the source has stopped answering, Close waits a few seconds at most.
func (v *Volume) Close() {
	v.closeOnce.Do(func() {
		v.beginClose(fs.ErrClosed)
		if v.disk != nil {
			v.toSpill.workers.Wait()
			v.reporter.Wait()
			v.report(v.Stats())
			v.disk.Close()
		}
		c := v.cache
		c.Reserve(-v.elevator.memory())
		c.mu.Lock()
		defer c.mu.Unlock()
		c.retired = c.retired.plus(v.Stats(), 1)
		delete(c.open, v)
	})
}

// startFetch has a planned batch fetched in the background. On a closed volume, fetching fails it at once.
func (v *Volume) startFetch(b *batch) {
	if !v.toFetch.send(b) {
		v.fetch(b)
	}
}

// reportWhileOpen publishes the counters while they change, and commits when they stop changing.
func (v *Volume) reportWhileOpen() {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var last Stats
	for busy := false; ; {
		select {
		case <-v.open.Done():
			return
		case <-ticker.C:
		}
		now := v.Stats()
		// Reporting itself writes to the disk tier, which must not count as activity.
		now.WrittenBytes = 0
		if now != last {
			v.report(now)
		} else if busy {
			v.disk.Commit()
			v.report(now)
		}
		busy, last = now != last, now
	}
}
