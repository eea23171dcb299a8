package tier

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/diskcache"
)

// A batch goes through four steps in turn: plan, fetch, publish and spill.

func (v *Volume) ramKey(p *Piece) ramKey {
	return ramKey{Key: p.Key, version: p.Version, stamp: p.Stamp, volume: v.name, trust: p.Trust}
}

// plan decides where each piece comes from, and gives it memory.
func (v *Volume) plan(b *batch) {
	b.done = make(chan struct{})
	b.users.Store(1)
	b.arrived = func() { v.publish(b) }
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
		v.cache.ram.Reserve(b.heap)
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
			if l.leads = !l.Once || b.window == nil; l.leads {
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
			l.origin = match(l)
		}
	}
}

// match compares the index's entry with the piece that is wanted.
func match(l *load) origin {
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
	if b.window != nil {
		b.window.widen()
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

// residentBackoff limits how often the page cache is asked for a source that is not in it.
// After each miss, more batches skip the attempt, up to maxPenalty.
type residentBackoff struct{ skip, penalty atomic.Int32 }

const maxPenalty = 64

// readResident serves requests from the host's page cache, where their order does
// not matter. It stops at the first miss, and returns the requests that are left.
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

// publish hands a batch whose bytes have all arrived to the RAM tier, the disk tier and its readers.
func (v *Volume) publish(b *batch) {
	b.arrivedAt = time.Now()
	if b.window == nil {
		v.checkGuard(b)
	}
	v.counters.count(b.loads)
	if b.heap > 0 {
		v.cache.ram.Reserve(-b.heap)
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
	if b.window == nil {
		v.release(b)
	}
	close(b.done)
}

func (v *Volume) checkGuard(b *batch) {
	unchanged := v.guard.Load()
	if unchanged == nil || !b.has(func(l *load) bool { return l.origin.missed() }) || (*unchanged)(v.open) {
		return
	}
	for i := range b.loads {
		if l := &b.loads[i]; l.origin.missed() {
			l.err = cmp.Or(context.Cause(v.open), ErrChanged)
		}
	}
}

// release ends one user's hold on a batch. The last release returns its memory to the budget.
func (v *Volume) release(b *batch) {
	switch {
	case b.users.Add(-1) > 0:
	case b.window != nil:
		b.window.remove(b)
	default:
		if v.cache.budget.claim(-b.size); b.freed != nil {
			close(b.freed)
		}
	}
}
