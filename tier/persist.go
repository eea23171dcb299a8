package tier

import (
	"context"
	"slices"
	"time"
)

// The methods in this file let a client manage what outlasts the process. On a
// volume without a disk tier, they do nothing.

// sourcePatience is how long Close waits for a Confirm function that is getting no answer from the source.
const sourcePatience = 3 * time.Second

// Persistent reports whether the volume has a disk tier.
func (v *Volume) Persistent() bool { return v.disk != nil }

// State returns what the last run passed to SetState, or nil if that is absent or damaged.
func (v *Volume) State() []byte {
	if v.disk == nil {
		return nil
	}
	return v.disk.State()
}

// SetState saves up to 8 KiB of the client's own data for the next run. It becomes durable no
// later than any piece that is stored after it. With discard, the stored pieces are dropped first.
func (v *Volume) SetState(state []byte, discard bool) {
	if v.disk == nil {
		return
	}
	if discard {
		v.disk.Reset()
	}
	v.disk.SetState(state)
}

// Retention lets a client say which stored pieces are worth keeping.
type Retention struct {
	// Alive reports whether a version of an object may be asked for again. Other
	// versions are dropped when room is short, and when the volume is closed.
	Alive func(object, version uint64) bool
	// Confirm is asked about new pieces, in key order, just before they are committed. It
	// clears keep[i] for each that must not be. It may call [Volume.ReadSource], but no other
	// method of the volume. If it stalls while the volume is closing, ctx ends and nothing is kept.
	Confirm func(ctx context.Context, keys []Key, versions []uint64, keep []bool)
}

// SetRetention installs both of r's functions, which are called from other goroutines.
func (v *Volume) SetRetention(r Retention) {
	if v.disk == nil {
		return
	}
	ctx, giveUp := context.WithCancel(context.Background())
	v.disk.SetAlive(r.Alive)
	v.disk.SetConfirm(func(keys []Key, versions []uint64, keep []bool) {
		answers := slices.Clone(keep)
		clear(keep)
		if ctx.Err() == nil && v.runUnlessStalled(func() { r.Confirm(ctx, keys, versions, answers) }) {
			copy(keep, answers)
		} else {
			giveUp()
		}
	})
}

// runUnlessStalled runs work, and reports whether it finished. Once the volume
// is closing, it waits only as long as calls of ReadSource keep returning.
func (v *Volume) runUnlessStalled(work func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return true
	case <-v.open.Done():
	}
	for {
		reads := v.directReads.Load()
		select {
		case <-done:
			return true
		case <-time.After(sourcePatience):
			if v.directReads.Load() == reads {
				return false
			}
		}
	}
}
