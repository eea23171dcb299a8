package tier

import "sync/atomic"

// budget divides [Options.RAM] among those who hold memory that cannot be evicted:
// the windows of streams, reads in progress and the client's reservations.
// The RAM tier fills whatever they have not yet used.
type budget struct{ free atomic.Int64 }

// claim takes bytes even if there is no room for them. A negative number gives them back.
func (b *budget) claim(bytes int64) { b.free.Add(-bytes) }

// tryClaim takes bytes only if at least leave bytes stay free, and reports whether it did.
func (b *budget) tryClaim(bytes, leave int64) bool {
	for {
		free := b.free.Load()
		if free-bytes < leave {
			return false
		}
		if b.free.CompareAndSwap(free, free-bytes) {
			return true
		}
	}
}

// claimUpTo takes as many of the bytes as it can for a caller that already holds some, and
// returns how many that is. It leaves as much free as the caller then holds, for the next caller.
func (b *budget) claimUpTo(bytes, held int64) int64 {
	for {
		if granted := min(bytes, (b.free.Load()-held)/2); granted <= 0 {
			return 0
		} else if b.tryClaim(granted, held+granted) {
			return granted
		}
	}
}
