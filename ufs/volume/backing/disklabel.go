package backing

import "encoding/binary"

// These are offsets and sizes in the struct disklabel that OpenBSD's and NetBSD's kernels return.
const (
	labelSectorSizeAt = 40
	labelCountAt      = 138
	labelEntriesAt    = 148
	labelEntrySize    = 16
)

// labelPartition returns the bytes of the disk that a label gives to a partition.
// OpenBSD's entries are wide: they have 16 more bits for each number, in the place
// where NetBSD's have the fragment size.
func labelPartition(label []byte, index int, wide bool) (offset, length int64, ok bool) {
	order := binary.NativeEndian
	at := labelEntriesAt + index*labelEntrySize
	if at+labelEntrySize > len(label) || index >= int(order.Uint16(label[labelCountAt:])) {
		return 0, 0, false
	}
	entry := label[at:]
	length, offset = int64(order.Uint32(entry)), int64(order.Uint32(entry[4:]))
	if wide {
		offset |= int64(order.Uint16(entry[8:])) << 32
		length |= int64(order.Uint16(entry[10:])) << 32
	}
	sector := int64(order.Uint32(label[labelSectorSizeAt:]))
	return offset * sector, length * sector, true
}
