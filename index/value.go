package index

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"
)

// A bbolt value is a run of entries in key order, then a checksum. Its bbolt key is called its bound. No entry in the
// value is above the bound, and every entry in the next value is. Each entry is written as a difference from the one before:
//
//	flags  object+  part+  [version]  [stamp]  [used]  [offset+]  length  size  sum
//	  1      var     var       8         8       var      var      var    var    8
const (
	valueEntries = 36 // That many fill about a quarter of a page.
	sumSize      = 8
	keySize      = 16
	maxOffset    = 1 << 60
)

// An entry's flags hold its class, and say which optional fields are present.
const (
	classMask  = 3
	hasVersion = 4 << (iota - 1)
	hasStamp
	hasUsed
	hasOffset
)

func (k Key) encode() []byte {
	raw := binary.BigEndian.AppendUint64(make([]byte, 0, keySize), k.Object)
	return binary.BigEndian.AppendUint64(raw, k.Part)
}

func decodeKey(raw []byte) Key {
	return Key{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
}

// valueSum covers the bound too, so that a value under the wrong key fails its check.
func valueSum(bound Key, body []byte) uint64 {
	return xxh3.HashSeed(body, xxh3.Hash(bound.encode()))
}

func encodeValue(bound Key, entries []Entry) []byte {
	out := make([]byte, 0, 32*len(entries)+sumSize)
	var last Entry
	for _, e := range entries {
		flags := len(out)
		out = append(out, byte(e.Class))
		out = binary.AppendUvarint(out, e.Object-last.Object)
		if e.Object != last.Object {
			last.Part = 0
		}
		out = binary.AppendUvarint(out, e.Part-last.Part)
		if e.Version != last.Version {
			out[flags] |= hasVersion
			out = binary.LittleEndian.AppendUint64(out, e.Version)
		}
		if e.Stamp != last.Stamp {
			out[flags] |= hasStamp
			out = binary.LittleEndian.AppendUint64(out, e.Stamp)
		}
		if e.Used != last.Used {
			out[flags] |= hasUsed
			out = binary.AppendUvarint(out, uint64(e.Used))
		}
		if e.Offset != last.End() {
			out[flags] |= hasOffset
			out = binary.AppendUvarint(out, uint64(e.Offset))
		}
		out = binary.AppendUvarint(out, uint64(e.Length))
		out = binary.AppendUvarint(out, uint64(e.Size))
		out = binary.LittleEndian.AppendUint64(out, e.Sum)
		last = e
	}
	return binary.LittleEndian.AppendUint64(out, valueSum(bound, out))
}

// decodeValue appends a value's entries, or none of them if it is damaged.
func decodeValue(into []Entry, bound Key, value []byte) ([]Entry, bool) {
	end := len(value) - sumSize
	if end <= 0 || binary.LittleEndian.Uint64(value[end:]) != valueSum(bound, value[:end]) {
		return into, false
	}
	start := len(into)
	in := fields{rest: value[:end]}
	var e Entry
	for len(in.rest) > 0 {
		last := e.Key
		flags := in.number(math.MaxInt8)
		e.Class = Class(flags & classMask)
		if step := in.number(math.MaxUint64); step != 0 {
			e.Key = Key{Object: e.Object + step}
		}
		e.Part += in.number(math.MaxUint64)
		if flags&hasVersion != 0 {
			e.Version = in.word()
		}
		if flags&hasStamp != 0 {
			e.Stamp = in.word()
		}
		if flags&hasUsed != 0 {
			e.Used = uint16(in.number(math.MaxUint16))
		}
		if e.Offset = e.End(); flags&hasOffset != 0 {
			e.Offset = int64(in.number(maxOffset))
		}
		e.Length = uint32(in.number(MaxLength))
		e.Size = uint32(in.number(math.MaxUint32))
		e.Sum = in.word()
		rising := len(into) == start || e.Compare(last) > 0
		if in.bad || !rising || e.Compare(bound) > 0 || e.Class >= Classes || e.Length == 0 {
			return into[:start], false
		}
		into = append(into, e)
	}
	return into, true
}

// fields reads numbers, and remembers whether any was cut short or too large.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) number(limit uint64) uint64 {
	value, size := binary.Uvarint(f.rest)
	if size <= 0 || value > limit {
		f.bad = true
		return 0
	}
	f.rest = f.rest[size:]
	return value
}

func (f *fields) word() uint64 {
	if len(f.rest) < 8 {
		f.bad = true
		return 0
	}
	value := binary.LittleEndian.Uint64(f.rest)
	f.rest = f.rest[8:]
	return value
}
