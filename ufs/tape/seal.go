package tape

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// signature precedes the marks and the sum in a header's spare bytes, which
// stock dumps leave zero and stock restores ignore.
const signature = "warmdump"

// Marks are warmdump's additions to a header. The header checksum covers them.
type Marks uint32

const (
	// MarkSealed is on every header of a sealed archive. A reader that sees it
	// on the first must insist on the Seal.
	MarkSealed Marks = 1 << iota
	// MarkDamaged is on the last header, KindInode or KindMore, of a file in
	// which zeros stand for bytes that could not be read.
	MarkDamaged
	// MarkFinal is on the end record that is the archive's very last record.
	MarkFinal
	// MarkListsLosses is on every header of an archive whose end records list
	// each inode that dump lost, and that has no header to bear MarkDamaged.
	MarkListsLosses
	// MarkGone is on the last header of a file that was deleted during the dump.
	// The map had promised it, but it is no part of the tree.
	MarkGone
	// MarkCut is on the last header of a file that was truncated while it was
	// read. The file ends at the header's Sum, and zeros fill it up to its Size.
	MarkCut
	// MarkKeptIfDamaged is on every header of a dump that was to be recorded even if it lost data.
	MarkKeptIfDamaged
)

// Seal is the running checksum of an archive: a chain of XXH3-64 over every record in
// order, across volumes, with volume headers and end records included. Each
// end record holds the Sum of all that precedes it.
//
// A reader compares at every end record, before adding that record, and reads
// on until MarkFinal, if need be on the next volume. No cut escapes that, and
// the header checksum catches any flipped bit in the final record itself.
//
// The zero Seal is ready for use, and a copy goes on independently.
type Seal struct {
	before  uint64 // the Sum at the end of the last whole stretch
	stretch xxh3.Hasher
	filled  int
}

// sealStretch is how much is hashed at a time. A hasher copies all that it is
// given after its first call, and a fresh one does not.
const sealStretch = 64 * RecordSize

// Add takes in the next records.
func (s *Seal) Add(records []byte) {
	for len(records) > 0 {
		n, _ := s.stretch.Write(records[:min(len(records), sealStretch-s.filled)])
		if records, s.filled = records[n:], s.filled+n; s.filled == sealStretch {
			s.before, s.filled = s.Sum(), 0
			s.stretch.Reset()
		}
	}
}

// Sum returns the checksum of what was added so far.
func (s *Seal) Sum() uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], s.before)
	binary.LittleEndian.PutUint64(both[8:], s.stretch.Sum64())
	return xxh3.Hash(both[:])
}
