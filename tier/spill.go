package tier

import "github.com/warmdump/warmdump/diskcache"

// spills reports whether the load belongs in the disk tier and is not there.
func spills(l *load) bool {
	return l.origin.missed() && l.origin != missUncacheable && l.err == nil
}

// spill hands the batch to a spiller, which works beside the reading. A batch
// is stored in one piece, so the next run reads it back in one request.
func (v *Volume) spill(b *batch) {
	if v.disk == nil || !b.has(spills) {
		return
	}
	if b.stream == nil {
		v.cache.Reserve(b.heap) // the RAM tier may evict what the queue still holds
	}
	b.users.Add(1)
	v.unspilled.Add(1)
	v.send(v.toSpill, b)
}

func (v *Volume) store(b *batch) {
	items := make([]diskcache.Item, 0, len(b.loads))
	for i := range b.loads {
		if l := &b.loads[i]; spills(l) {
			items = append(items, diskcache.Item{Key: l.Key, Version: l.Version, Stamp: l.Stamp, Class: l.Class, Data: l.data, Old: l.entry})
		}
	}
	v.whileOpen(func() { v.disk.Store(items) })
	if b.stream == nil {
		v.cache.Reserve(-b.heap)
	} else {
		b.stream.release(b)
	}
	if v.unspilled.Add(-1) == 0 {
		select {
		case v.spilled <- struct{}{}:
		default:
		}
	}
}

func (v *Volume) awaitSpills() {
	for v.unspilled.Load() > 0 {
		<-v.spilled
	}
}
