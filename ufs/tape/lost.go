package tape

import (
	"encoding/binary"

	"github.com/warmdump/warmdump/ufs"
)

// An end record describes no file, so its slot bytes are free to list lost
// inodes: 32 bits each, little-endian, with zeros after the last.
const lostPerRecord = MaxSlots / 4

// listLost puts the first inodes into an end record, and returns the others.
func (h *Header) listLost(lost []ufs.Ino) []ufs.Ino {
	clear(h.Present[:])
	n := min(len(lost), lostPerRecord)
	for i, ino := range lost[:n] {
		binary.LittleEndian.PutUint32(h.Present[4*i:], uint32(ino))
	}
	return lost[n:]
}

// appendLost adds the inodes that an end record lists.
func (h *Header) appendLost(lost []ufs.Ino) []ufs.Ino {
	for i := range lostPerRecord {
		if ino := binary.LittleEndian.Uint32(h.Present[4*i:]); ino != 0 {
			lost = append(lost, ufs.Ino(ino))
		}
	}
	return lost
}
