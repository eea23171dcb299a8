package tier

import (
	"errors"
	"io/fs"
	"syscall"
)

// After deadAfter bad sectors in a row, the rest of a request fails at its first bad
// sector. Trying each sector of a dead disk would take for ever.
const deadAfter = 1 << 16

// salvage reads a request again after its merged read has failed. It first reads the request
// by itself, since the fault may lie in a gap or a neighbour, and then sector by sector.
func (e *elevator) salvage(r request, scratch []byte) {
	// The source is never given the request's own buffer, which an abandoned read could outlive.
	read := func(into []byte, offset int64) error {
		if e.open.Err() != nil {
			return fs.ErrClosed
		}
		err := e.source.Read(e.open, scratch[:len(into)], offset)
		if err == nil {
			copy(into, scratch)
		}
		return err
	}
	if read(r.into, r.offset) == nil {
		return
	}
	sector := max(e.hints.Sector, 512)
	for offset, rest := r.offset, r.into; len(rest) > 0; {
		n := min(int64(len(rest)), sector-offset%sector)
		if err := read(rest[:n], offset); err != nil {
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
