// Package index records, in a bbolt file, which record of a cache file holds which bytes.
//
// The index is only a hint, and checks all that it reads: entries are packed into checksummed values, and pages are
// validated before they are followed. The file is open only for one short transaction at a time, so that many
// processes can share it.
package index

import (
	"cmp"
	"math"
)

// Key names one piece of an object. Objects are dense small numbers; parts are sparse.
type Key struct{ Object, Part uint64 }

var lastKey = Key{math.MaxUint64, math.MaxUint64}

// Compare orders keys by object, then by part.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Object, other.Object), cmp.Compare(k.Part, other.Part))
}

func (k Key) next() Key {
	if k.Part == math.MaxUint64 {
		return Key{Object: k.Object + 1}
	}
	return Key{k.Object, k.Part + 1}
}

// Class says how valuable cached bytes are, and so in which order they are evicted.
type Class uint8

// The classes are listed from the most valuable to the least.
const (
	Metadata Class = iota // Metadata is directories and block maps.
	Changed               // Changed is data that incremental runs keep asking for.
	Small                 // Small is the data of small files.
	Large                 // Large is the data of large files.
	Classes  = 4
)

// MaxLength is the greatest Length of an entry.
const MaxLength = 1 << 20

// Entry says what a record holds and where it lies in the cache file. An Entry whose Length is 0 stands for no entry.
type Entry struct {
	Key
	Version, Stamp uint64 // The client chooses these, and the index does not interpret them.
	Sum            uint64 // Sum is the XXH3 of the uncompressed bytes.
	Offset         int64
	Size           uint32 // Size counts the record's bytes, header included.
	Length         uint32 // Length counts the uncompressed bytes.
	Used           uint16 // Used is roughly the day of last use, counted from 1970.
	Class          Class
}

// End returns the offset just past the record.
func (e Entry) End() int64 { return e.Offset + int64(e.Size) }

// Op is a kind of Change.
type Op uint8

// Drop, Restamp and Touch do nothing if another process has replaced the entry.
const (
	Put     Op = iota // Put adds the entry, or replaces the one under its key.
	Remove            // Remove deletes whatever is under the key.
	Drop              // Drop deletes the entry if it still names the same record.
	Restamp           // Restamp sets Stamp, Used and Class if the entry still stands for the same bytes.
	Touch             // Touch sets Used and Class on the same condition.
)

// Change is one edit of the index.
type Change struct {
	Entry
	Op Op
}

// On returns the entry that results from applying the change to old. Either entry may be the zero Entry.
func (c Change) On(old Entry) Entry {
	same := old.Length != 0 && old.Version == c.Version && old.Sum == c.Sum
	switch {
	case c.Op == Put:
		return c.Entry
	case c.Op == Remove, c.Op == Drop && same && old.Offset == c.Offset:
		return Entry{}
	case c.Op == Restamp && same:
		old.Stamp, old.Used, old.Class = c.Stamp, c.Used, c.Class
	case c.Op == Touch && same:
		old.Used, old.Class = c.Used, c.Class
	}
	return old
}
