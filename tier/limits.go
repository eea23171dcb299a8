package tier

import (
	"cmp"

	"github.com/warmdump/warmdump/tier/source"
)

// assumedRate is the bytes per second by which a source's latency is turned into a size of read.
const assumedRate = 100 << 20

// readLimits says how the elevator merges requests, and how many reads it keeps in flight.
type readLimits struct {
	readers int
	maxRead int64
	// A gap between requests is read too when that costs less than another read. That is
	// so up to shortGap always, and up to longGap while the read is smaller than smallRead.
	shortGap, longGap, smallRead int64
}

// limitsFor suits the limits to a source and a RAM budget. A small budget gets few readers,
// because a request that is in flight can no longer be sorted with those that follow.
func limitsFor(h source.Hints, ram int64) readLimits {
	l := readLimits{
		readers: min(int(max(ram>>22, 4)), cmp.Or(h.Depth, 4)), maxRead: 512 << 10,
		shortGap: 4 << 10, longGap: 32 << 10, smallRead: 64 << 10,
	}
	if ram < 64<<20 {
		l.maxRead = 128 << 10
	}
	// A remote source could have sent this much to each reader during one round trip.
	roundTrip := int64(h.Latency.Seconds()*assumedRate) / int64(l.readers)
	l.maxRead = max(l.maxRead, min(8*roundTrip, ram/8/int64(l.readers)))
	l.shortGap, l.longGap = max(l.shortGap, roundTrip), max(l.longGap, roundTrip)
	return l
}

// memory returns the size of the readers' buffers.
func (l readLimits) memory() int64 { return int64(l.readers) * l.maxRead }
