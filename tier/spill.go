package tier

import "github.com/warmdump/warmdump/diskcache"

// spills reports whether the load belongs in the disk tier and is not there.
func spills(l *load) bool {
	return l.origin.missed() && l.origin != missUncacheable && l.err == nil
}

// spill hands the batch to a spiller, which stores it while the reading goes on.
// A batch's records lie together, so the next run reads them back in one request.
func (v *Volume) spill(b *batch) {
	if v.disk == nil || !b.has(spills) {
		return
	}
	if b.window == nil {
		// The RAM tier may evict the pieces while the queue still holds them.
		v.cache.ram.Reserve(b.heap)
	}
	if b.users.Add(1); !v.toSpill.send(b) {
		v.endSpill(b)
	}
}

func (v *Volume) store(b *batch) {
	items := make([]diskcache.Item, 0, len(b.loads))
	for i := range b.loads {
		if l := &b.loads[i]; spills(l) {
			items = append(items, diskcache.Item{Key: l.Key, Version: l.Version, Stamp: l.Stamp, Class: l.Class, Data: l.data, Old: l.entry})
		}
	}
	v.disk.Store(items)
	v.endSpill(b)
}

func (v *Volume) endSpill(b *batch) {
	if b.window == nil {
		v.cache.ram.Reserve(-b.heap)
	}
	v.release(b)
}
