package tape

import "github.com/zeebo/xxh3"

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
)

// Seal is the running checksum of an archive: XXH3-64 of every whole record in
// order, across volumes, with volume headers and end records included. Each
// end record holds the Sum of all that precedes it.
//
// A reader compares at every end record, before adding that record, and reads
// on until MarkFinal, if need be on the next volume. No cut escapes that, and
// the header checksum catches any flipped bit in the final record itself.
//
// The zero Seal is ready for use, and a copy goes on independently.
type Seal struct{ hash xxh3.Hasher }

// Add takes in the next records.
func (s *Seal) Add(records []byte) { _, _ = s.hash.Write(records) }

// Sum returns the checksum of what was added so far.
func (s *Seal) Sum() uint64 { return s.hash.Sum64() }
