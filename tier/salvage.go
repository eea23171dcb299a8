package tier

import (
	"errors"
	"syscall"
)

// After deadAfter bad sectors in a row, a request whose first sector is bad is
// given up whole: trying each sector of a dead disk would take for ever.
const deadAfter = 1 << 16

// salvage reads a request of a run that failed: alone, since the fault may lie
// in a gap or a neighbour, and then sector by sector.
func (e *elevator) salvage(r request) {
	if _, err := e.source.ReadAt(r.into, r.offset); err == nil {
		return
	}
	sector := e.source.SectorSize()
	for offset, rest := r.offset, r.into; len(rest) > 0; {
		n := min(int64(len(rest)), sector-offset%sector)
		if _, err := e.source.ReadAt(rest[:n], offset); err != nil {
			if !BadSector(err) || e.badInARow.Add(1) > deadAfter {
				n = int64(len(rest))
			}
			clear(rest[:n])
			r.fail(Extent{Offset: offset, Length: n}, err)
		} else {
			e.badInARow.Store(0)
		}
		offset, rest = offset+n, rest[n:]
	}
}

// BadSector reports whether a read error is about the place that was read, so
// that the rest of the source is still worth reading.
func BadSector(err error) bool {
	for _, errno := range []syscall.Errno{syscall.EIO, syscall.EILSEQ, syscall.EBADMSG, errMedium} {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}
