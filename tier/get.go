package tier

import (
	"context"
	"math"
)

// Get returns a piece's bytes, from RAM, the disk tier or the source. They are shared, so the
// caller must not write to them. With an [UnreadError], they hold all that could be read.
func (v *Volume) Get(ctx context.Context, p Piece) ([]byte, error) {
	b := &batch{urgent: true}
	b.add(&p, p.length())
	// Get is never refused memory. If it overdraws the budget, it waits until the piece has been
	// stored, so that a slow disk tier cannot make a queue of such pieces.
	if v.cache.budget.claim(b.size); v.cache.Spare() < 0 {
		b.freed = make(chan struct{})
		defer func() {
			select {
			case <-b.freed:
			case <-ctx.Done():
			}
		}()
	}
	v.plan(b)
	v.fetch(b)
	return b.loads[0].wait(ctx)
}

// Prefetch starts bringing pieces into the RAM tier, in the order that suits the source, and
// does not wait for them. It ignores those that would not fit in seven eighths of the RAM tier.
func (v *Volume) Prefetch(pieces []Piece) {
	underWay := v.prefetching.Load()
	room := (v.cache.Spare()+underWay)*7/8 - underWay
	b := &batch{}
	for i := range pieces {
		p := &pieces[i]
		if v.inRAMOrInFlight(p) {
			continue
		}
		size := p.length()
		if room -= size; room < 0 {
			break
		}
		if !b.fits(size, math.MaxInt64) {
			v.prefetch(b)
			b = &batch{}
		}
		b.add(p, size)
	}
	v.prefetch(b)
}

func (v *Volume) prefetch(b *batch) {
	if len(b.loads) == 0 || !v.cache.budget.tryClaim(b.size, 0) {
		return
	}
	v.plan(b)
	v.prefetching.Add(b.size)
	b.arrived = func() {
		v.prefetching.Add(-b.size)
		v.publish(b)
	}
	v.startFetch(b)
}

// OnDisk reports whether the disk tier can serve the piece. A client can use that
// to skip speculative reads, which pay only where a miss costs a seek.
func (v *Volume) OnDisk(p Piece) bool {
	b := &batch{}
	b.add(&p, p.length())
	b.loads[0].origin = missUncacheable
	v.consultIndex(b)
	return b.loads[0].origin == fromDisk
}

func (v *Volume) inRAMOrInFlight(p *Piece) bool {
	key := v.ramKey(p)
	v.mu.Lock()
	defer v.mu.Unlock()
	_, cached := v.cache.ram.Get(key)
	return cached || v.flights[key] != nil
}

// ReadSource fills p from the source, without using either tier. It follows the contract of
// the source's Read, and it still works while the volume is being closed.
func (v *Volume) ReadSource(ctx context.Context, p []byte, offset int64) error {
	defer v.directReads.Add(1)
	if v.source.ReadResident(p, offset) {
		return nil
	}
	return v.source.Read(ctx, p, offset)
}
