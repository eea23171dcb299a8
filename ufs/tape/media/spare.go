package media

import "github.com/warmdump/warmdump/ufs/tape"

// spareBytes returns how much of the end of a volume a reader may leave unread,
// given the last write to it. restore stops at the first end record, and those
// after it fill the block. Compressed data has none.
func spareBytes(last []byte) int {
	return max(0, endRecordBytes(last)-tape.RecordSize)
}

// endRecordBytes returns the length of the end records that data closes with.
func endRecordBytes(data []byte) int {
	var h tape.Header
	start := len(data)
	for start >= tape.RecordSize && h.Decode(data[start-tape.RecordSize:start]) == nil && h.Kind == tape.KindEnd {
		start -= tape.RecordSize
	}
	return len(data) - start
}
