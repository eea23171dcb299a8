package diskcache

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/zeebo/xxh3"
)

// A record is a header and a payload. Numbers are little-endian.
//
//	object  part  version  sum  length  size  payload
//	  8      8       8      8     4      4    size-40
//
// sum and length describe the uncompressed bytes. A payload that is shorter than length is S2-compressed.
const (
	recordHeader = 40
	// bufferSize is enough for any record, also while it is being compressed.
	bufferSize = MaxItem + 128<<10
)

// buffers holds I/O buffers. A buffer that was passed to a failed call is not put back, since the call may have been
// abandoned and still be using it.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func appendRecordHeader(out []byte, e Entry) []byte {
	for _, field := range [...]uint64{e.Object, e.Part, e.Version, e.Sum, uint64(e.Length) | uint64(e.Size)<<32} {
		out = binary.LittleEndian.AppendUint64(out, field)
	}
	return out
}

// recordSpace returns the free capacity that appendRecord needs.
func recordSpace(data []byte) int { return recordHeader + s2.MaxEncodedLen(len(data)) }

// appendRecord appends the record of e's data, and sets e.Size.
func appendRecord(out []byte, e *Entry, data []byte) []byte {
	space := out[len(out)+recordHeader : len(out)+recordSpace(data)]
	size := len(s2.Encode(space, data))
	if size >= len(data)-len(data)/8 {
		size = copy(space, data)
	}
	e.Size = uint32(recordHeader + size)
	return appendRecordHeader(out, *e)[:len(out)+int(e.Size)]
}

// hasHeader reports whether a record begins with the header that an entry expects.
func hasHeader(record []byte, e Entry) bool {
	var header [recordHeader]byte
	return bytes.HasPrefix(record, appendRecordHeader(header[:0], e))
}

// decodeRecord fills into, and reports whether it now holds the entry's bytes.
func decodeRecord(into, record []byte, e Entry) bool {
	if len(into) != int(e.Length) || len(record) != int(e.Size) || !hasHeader(record, e) {
		return false
	}
	payload := record[recordHeader:]
	if len(payload) == len(into) {
		copy(into, payload)
	} else if length, err := s2.DecodedLen(payload); err != nil || length != len(into) {
		return false
	} else if _, err := s2.Decode(into[:length:length], payload); err != nil {
		return false
	}
	return sumMatches(into, e.Sum)
}

func sumMatches(data []byte, sum uint64) bool { return xxh3.Hash(data) == sum }
