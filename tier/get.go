package tier

import "context"

// Get returns a piece's bytes, from RAM, the disk tier or the source. They are
// shared, so the caller must not write to them. Beside an [UnreadError] they
// are as complete as they could be made.
func (v *Volume) Get(ctx context.Context, p Piece) ([]byte, error) {
	b := &batch{urgent: true}
	b.add(&p, p.length())
	v.plan(b)
	v.fetch(b)
	return b.loads[0].wait(ctx)
}

// Prefetch starts bringing pieces into the RAM tier, in the order that suits the
// disk, and does not wait for them. It takes on at most seven eighths of the
// RAM tier, and ignores the rest.
func (v *Volume) Prefetch(pieces []Piece) {
	underWay := v.prefetching.Load()
	room := (v.cache.ram.Unreserved()+underWay)*7/8 - underWay
	b := &batch{}
	for i := range pieces {
		p := &pieces[i]
		if v.onHand(p) {
			continue
		}
		size := p.length()
		if room -= size; room < 0 {
			break
		}
		if !b.fits(size) {
			v.launch(b)
			b = &batch{}
		}
		b.add(p, size)
	}
	if len(b.loads) > 0 {
		v.launch(b)
	}
}

// OnDisk reports whether the disk tier can serve the piece. Guessing at what
// comes next pays only where a miss costs a seek.
func (v *Volume) OnDisk(p Piece) bool {
	b := &batch{}
	b.add(&p, p.length())
	b.loads[0].origin = missUncacheable
	v.consultIndex(b)
	return b.loads[0].origin == fromDisk
}

// Spare returns the RAM that is left for pieces, by which to size a Prefetch.
func (c *Cache) Spare() int64 { return c.ram.Unreserved() }

// onHand reports whether the piece is in RAM or on its way there.
func (v *Volume) onHand(p *Piece) bool {
	key := v.ramKey(p)
	v.mu.Lock()
	defer v.mu.Unlock()
	_, cached := v.cache.ram.Get(key)
	return cached || v.flights[key] != nil
}

func (v *Volume) launch(b *batch) {
	v.plan(b)
	v.prefetching.Add(b.size)
	settle := b.arrived
	b.arrived = func() {
		v.prefetching.Add(-b.size)
		settle()
	}
	v.send(v.toFetch, b)
}
