// Package source defines what the cache reads from, and implements that for
// image files and disk devices. Nothing in this package writes to a source.
package source

import (
	"context"
	"time"
	"unsafe"
)

// Source is a sequence of bytes that is slow to read. Its methods must be safe for concurrent use.
type Source interface {
	// Read fills p with the bytes at offset, or returns an error. It accepts any
	// buffer and range, but is fastest for those that [Hints.Align] gives.
	//
	// Read returns soon after ctx ends. The abandoned read may still write to p
	// later, so p must be on the Go heap, and must not be used again in that case.
	Read(ctx context.Context, p []byte, offset int64) error
	// ReadResident fills p only if that takes no waiting, and reports whether it did.
	ReadResident(p []byte, offset int64) bool
	// Size returns the length in bytes.
	Size() int64
	// Hints says how the source is best read.
	Hints() Hints

	// Identity returns a number that changes whenever the bytes do, or 0 if the source has
	// none. The number proves that to a later run only if reliable is true.
	Identity() (id uint64, reliable bool)
	// HasIdentity reports whether the source still has an identity that it had before.
	HasIdentity(id uint64) bool

	// TakeTraffic returns the requests and bytes that have been read since the last call.
	TakeTraffic() (reads, bytes int64)
}

// Hints describes a source to the read planner. Hints affect speed and the extent
// of a loss, but never the bytes that the cache returns. Any field may be left zero.
type Hints struct {
	// Sector is the smallest unit that can fail to be read.
	Sector int64
	// Alignment is the unit of the fastest reads. A unit begins where the offset
	// plus Skew is a multiple of it, since a partition can begin at any sector.
	Alignment, Skew int64
	// Latency is the time that every request takes wherever it lies, such as a
	// network's round trip. It is zero for a local disk, whose cost is in seeking.
	Latency time.Duration
	// Depth is how many reads are worth having in flight.
	Depth int
}

// Slack is how much longer than a read the scratch buffer of [Hints.Align] must be.
func (h Hints) Slack() int64 { return 3 * h.Alignment }

// Align widens a range to whole units, but not beyond a source of the given size.
// It returns where the wider range begins, and an aligned part of scratch to hold it.
func (h Hints) Align(scratch []byte, offset, length, size int64) (buffer []byte, from int64) {
	unit, end := max(h.Alignment, 1), offset+length
	from = max(0, offset-(offset+h.Skew)%unit)
	to := max(end, min(size, end+(unit-(end+h.Skew)%unit)%unit))
	return scratch[-address(scratch)%uintptr(unit):][:to-from], from
}

func address(p []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(p))) }
