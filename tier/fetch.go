package tier

import (
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/diskcache"
)

// A batch goes through plan, fetch and settle in turn, and then spill.

func (v *Volume) ramKey(p *Piece) ramKey {
	return ramKey{Key: p.Key, version: p.Version, stamp: p.Stamp, volume: v.id, trust: p.Trust}
}

// plan decides where each piece comes from, and gives it memory.
func (v *Volume) plan(b *batch) {
	b.done = make(chan struct{})
	b.arrived = func() { v.settle(b) }
	v.consultRAM(b)
	v.consultIndex(b)
	slab := b.slab
	for i := range b.loads {
		switch l := &b.loads[i]; {
		case l.origin < fromDisk:
		case l.leads:
			l.data = make([]byte, l.size)
			b.heap += l.size
		default:
			l.data, slab = slab[:l.size], slab[l.size:]
		}
	}
	if b.heap > 0 {
		v.cache.Reserve(b.heap)
	}
}

func (v *Volume) consultRAM(b *batch) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i := range b.loads {
		l := &b.loads[i]
		if l.size == 0 {
			continue
		}
		key := v.ramKey(&l.Piece)
		if data, ok := v.cache.ram.Get(key); ok && int64(len(data)) == l.size {
			l.data, l.origin = data, fromRAM
		} else if leader := v.flights[key]; leader != nil && leader.size == l.size {
			l.leader, l.origin = leader, fromRAM
		} else {
			l.origin = missUncacheable
			if l.leads = !l.Once || b.stream == nil; l.leads {
				v.flights[key] = l
			}
		}
	}
}

func (v *Volume) consultIndex(b *batch) {
	if v.disk == nil {
		return
	}
	wanted := func(l *load) bool { return l.origin.missed() && l.Trust != RAMOnly }
	var keyRoom [batchPieces]Key
	keys := keyRoom[:0]
	for i := range b.loads {
		if wanted(&b.loads[i]) {
			keys = append(keys, b.loads[i].Key)
		}
	}
	if len(keys) == 0 {
		return
	}
	entries := make([]diskcache.Entry, len(keys))
	v.disk.Lookup(keys, entries)
	for i := range b.loads {
		if l := &b.loads[i]; wanted(l) {
			l.entry, entries = entries[0], entries[1:]
			l.origin = judge(l)
		}
	}
}

// judge says whether the index's entry may stand in for the source.
func judge(l *load) origin {
	switch {
	case l.entry.Length == 0:
		return missAbsent
	case l.entry.Version != l.Version || int64(l.entry.Length) != l.size:
		return missVersion
	case l.Trust == ByStamp && l.entry.Stamp != l.Stamp:
		return missStamp
	}
	return fromDisk
}

// fetch reads what the disk tier and the host's page cache hold, and leaves the
// rest to the elevator.
func (v *Volume) fetch(b *batch) {
	v.readDisk(b)
	var room [batchPieces]request
	requests := room[:0]
	for i := range b.loads {
		l := &b.loads[i]
		if !l.origin.missed() {
			continue
		}
		into := l.data
		for _, e := range l.Extents {
			requests = append(requests, request{offset: e.Offset, into: into[:e.Length], load: l})
			into = into[e.Length:]
		}
	}
	if requests = v.readResident(requests); len(requests) == 0 {
		b.arrived()
		return
	}
	if b.stream != nil {
		b.stream.widen()
	}
	b.pending.Store(int32(len(requests)))
	v.elevator.submit(requests, b.urgent)
}

func (v *Volume) readDisk(b *batch) {
	var reads []diskcache.Read
	for i := range b.loads {
		if l := &b.loads[i]; l.origin == fromDisk {
			if reads == nil {
				reads = make([]diskcache.Read, 0, len(b.loads)-i)
			}
			read := diskcache.Read{Entry: l.entry, Into: l.data, Reclassed: l.entry.Class != l.Class}
			read.Entry.Class = l.Class
			reads = append(reads, read)
		}
	}
	if reads == nil {
		return
	}
	v.disk.Read(reads)
	for i := range b.loads {
		if l := &b.loads[i]; l.origin == fromDisk {
			if !reads[0].OK {
				l.origin = missDamaged
			}
			reads = reads[1:]
		}
	}
}

// residency backs off from asking the page cache for a source that is not in it.
type residency struct{ skip, penalty atomic.Int32 }

const maxPenalty = 64

// readResident serves requests from the host's page cache, where order does not
// matter, and returns those from the first miss on.
func (v *Volume) readResident(requests []request) []request {
	r := &v.resident
	if len(requests) == 0 || r.skip.Add(-1) >= 0 {
		return requests
	}
	for len(requests) > 0 {
		into, n := requests[0].into, 1
		for ; n < len(requests) && requests[n].offset == requests[n-1].end() && adjoins(into, requests[n].into); n++ {
			into = into[:len(into)+len(requests[n].into)]
		}
		if !v.source.ReadResident(into, requests[0].offset) {
			penalty := r.penalty.Load()
			r.skip.Store(penalty)
			r.penalty.Store(min(2*penalty+1, maxPenalty))
			return requests
		}
		requests = requests[n:]
	}
	r.skip.Store(0)
	r.penalty.Store(0)
	return nil
}

// adjoins reports whether b begins in memory where a ends.
func adjoins(a, b []byte) bool {
	return len(b) > 0 && cap(a) > len(a) && &a[:len(a)+1][len(a)] == &b[0]
}

// settle publishes a batch whose bytes have all arrived.
func (v *Volume) settle(b *batch) {
	b.settled = time.Now()
	if b.stream == nil {
		v.checkGuard(b)
	}
	v.counters.count(b.loads)
	if b.heap > 0 {
		v.cache.Reserve(-b.heap)
		v.mu.Lock()
		for i := range b.loads {
			if l := &b.loads[i]; l.leads {
				key := v.ramKey(&l.Piece)
				if l.err == nil {
					v.cache.ram.Put(key, l.data)
				}
				delete(v.flights, key)
			}
		}
		v.mu.Unlock()
	}
	v.spill(b)
	close(b.done)
}

func (v *Volume) checkGuard(b *batch) {
	if v.guard == nil || !b.has(func(l *load) bool { return l.origin.missed() }) || v.guard() {
		return
	}
	for i := range b.loads {
		if l := &b.loads[i]; l.origin.missed() {
			l.err = ErrChanged
		}
	}
}
