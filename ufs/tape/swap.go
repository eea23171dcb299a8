package tape

import (
	"encoding/binary"
	"slices"
)

const (
	dirBlock      = 512 // no entry of an archived directory crosses a multiple of this
	dirEntryFixed = 8   // inode 32, length 16, type 8, name length 8
	extAttrFixed  = 7   // length 32, namespace 8, padding 8, name length 8
)

// swapDirectory turns big-endian directory blocks into little-endian ones.
func swapDirectory(data []byte) {
	for block := range slices.Chunk(data, dirBlock) {
		for len(block) >= dirEntryFixed {
			length := int(binary.BigEndian.Uint16(block[4:]))
			slices.Reverse(block[:4])
			slices.Reverse(block[4:6])
			if length < dirEntryFixed || length > len(block) {
				break
			}
			block = block[length:]
		}
	}
}

// swapAttrs does the same for an attribute area. Values are opaque and stay as they are.
func swapAttrs(area []byte) {
	for len(area) >= extAttrFixed {
		length := int64(binary.BigEndian.Uint32(area))
		slices.Reverse(area[:4])
		if length < extAttrFixed || length > int64(len(area)) {
			return
		}
		area = area[length:]
	}
}
