package tape

import (
	"encoding/binary"
	"math/bits"
)

// fields is a header's bytes in one byte order. Unlike calls through
// binary.ByteOrder, its methods are inlined.
type fields struct {
	b   *[RecordSize]byte
	big bool
}

func (r fields) u16(at int) uint16 {
	if r.big {
		return binary.BigEndian.Uint16(r.b[at:])
	}
	return binary.LittleEndian.Uint16(r.b[at:])
}

func (r fields) u32(at int) uint32 {
	if r.big {
		return binary.BigEndian.Uint32(r.b[at:])
	}
	return binary.LittleEndian.Uint32(r.b[at:])
}

func (r fields) u64(at int) uint64 {
	if r.big {
		return binary.BigEndian.Uint64(r.b[at:])
	}
	return binary.LittleEndian.Uint64(r.b[at:])
}

func (r fields) put16(at int, v uint16) {
	if r.big {
		v = bits.ReverseBytes16(v)
	}
	binary.LittleEndian.PutUint16(r.b[at:], v)
}

func (r fields) put32(at int, v uint32) {
	if r.big {
		v = bits.ReverseBytes32(v)
	}
	binary.LittleEndian.PutUint32(r.b[at:], v)
}

func (r fields) put64(at int, v uint64) {
	if r.big {
		v = bits.ReverseBytes64(v)
	}
	binary.LittleEndian.PutUint64(r.b[at:], v)
}

// putWide sets a 64-bit field and its 32-bit forerunner.
func (r fields) putWide(at, atOld int, v int64) {
	r.put64(at, uint64(v))
	r.put32(atOld, uint32(v))
}

// sum adds the 32-bit words that start in [from, to).
func (r fields) sum(from, to int) (total uint32) {
	if !r.big {
		le := binary.LittleEndian
		for ; to-from >= 16; from += 16 {
			b := (*[16]byte)(r.b[from:])
			total += le.Uint32(b[:]) + le.Uint32(b[4:]) + le.Uint32(b[8:]) + le.Uint32(b[12:])
		}
	}
	for ; from < to; from += 4 {
		total += r.u32(from)
	}
	return total
}
