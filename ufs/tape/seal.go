package tape

import (
	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
)

// signature precedes the marks and the sum in the unused bytes of a header. The stock dumps leave those bytes zero, and
// the stock restores ignore them.
const signature = "warmdump"

// Marks are warmdump's additions to a header. The header checksum covers them.
type Marks uint32

const (
	// MarkSealed is on every header of a sealed archive. If the first header has it, a reader must check the Seal.
	MarkSealed Marks = 1 << iota
	// MarkDamaged is on the last header of a file in which zeros replace bytes that could not be read.
	MarkDamaged
	// MarkFinal is on the end record that is the archive's very last record.
	MarkFinal
	// MarkListsLosses is on every header of an archive whose end records list the inodes that dump failed to read and
	// wrote no header for.
	MarkListsLosses
	// MarkGone is on the last header of a file that was deleted during the dump. The map of dumped inodes lists the
	// file, but it is not part of the tree.
	MarkGone
	// MarkCut is on the last header of a file that was truncated while it was
	// read. The file ends at the header's Sum, and zeros fill it up to its Size.
	MarkCut
	// MarkKeptIfDamaged is on every header of a dump that was to be recorded even if it lost data.
	MarkKeptIfDamaged
)

// Seal is the running checksum of an archive: a chain of XXH3-64 hashes over every record in order, across volumes,
// including volume headers and end records. Each end record holds the Sum of all the records before it.
//
// A reader compares the sums at every end record, before it adds that record. It reads on until MarkFinal, on the next
// volume if necessary, so it detects any truncation. The header checksum protects the final record itself.
//
// The zero Seal is ready for use. A copy is independent of the original.
type Seal struct {
	before uint64 // before is the Sum at the end of the last whole chunk.
	chunk  xxh3.Hasher
	filled int
}

// sealChunkSize is how many bytes are hashed before the hasher is reset. Resetting saves time, because the hasher copies
// its input in every call but the first.
const sealChunkSize = 64 * RecordSize

// Add adds the next records to the checksum.
func (s *Seal) Add(records []byte) {
	for len(records) > 0 {
		n, _ := s.chunk.Write(records[:min(len(records), sealChunkSize-s.filled)])
		if records, s.filled = records[n:], s.filled+n; s.filled == sealChunkSize {
			s.before, s.filled = s.Sum(), 0
			s.chunk.Reset()
		}
	}
}

// Sum returns the checksum of what was added so far.
func (s *Seal) Sum() uint64 {
	var both [16]byte
	le.PutUint64(both[:], s.before)
	le.PutUint64(both[8:], s.chunk.Sum64())
	return xxh3.Hash(both[:])
}

// An end record describes no file, so its slot bytes are used to list lost inodes. Each takes 32 bits, little-endian,
// and zeros follow the last.
const lostPerRecord = MaxSlots / 4

// listLost puts as many inodes as fit into an end record, and returns the rest.
func (h *Header) listLost(lost []ufs.Ino) []ufs.Ino {
	clear(h.Present[:])
	n := min(len(lost), lostPerRecord)
	for i, ino := range lost[:n] {
		le.PutUint32(h.Present[4*i:], uint32(ino))
	}
	return lost[n:]
}

// appendLost appends the inodes that an end record lists.
func (h *Header) appendLost(lost []ufs.Ino) []ufs.Ino {
	for i := range lostPerRecord {
		if ino := le.Uint32(h.Present[4*i:]); ino != 0 {
			lost = append(lost, ufs.Ino(ino))
		}
	}
	return lost
}
