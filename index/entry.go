// Package index records, in a bbolt file, which record of a cache file holds
// which bytes.
//
// The index is only a hint, and trusts nothing that it reads: entries are packed
// into checksummed values, and pages are vetted before bbolt follows them. The
// file is open only for the length of one short transaction, so that many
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
	if k.Object != other.Object {
		return cmp.Compare(k.Object, other.Object)
	}
	return cmp.Compare(k.Part, other.Part)
}

func (k Key) next() Key {
	if k.Part == math.MaxUint64 {
		return Key{Object: k.Object + 1}
	}
	return Key{k.Object, k.Part + 1}
}

// Class says what a byte is worth keeping.
type Class uint8

// The classes, in falling order of worth.
const (
	Metadata Class = iota // directories and block maps
	Changed               // data that incremental runs keep asking for
	Small                 // data of small files
	Large                 // data of large files
	Classes  = 4
)

// MaxLength is the most plain bytes that one entry can stand for.
const MaxLength = 1 << 20

// Entry says what a record holds and where it lies.
type Entry struct {
	Key
	Version, Stamp uint64 // the client's; opaque here
	Sum            uint64 // xxh3 of the plain bytes
	Offset         int64  // of the record in the cache file
	Size           uint32 // of the record
	Length         uint32 // of the plain bytes; 0 means no entry
	Used           uint16 // the day of last use, roughly, counted from 1970
	Class          Class
}

// End returns the offset just past the record.
func (e Entry) End() int64 { return e.Offset + int64(e.Size) }

// Op is a kind of Change.
type Op uint8

// Drop, Restamp and Touch do nothing if another process has replaced the entry.
const (
	Put     Op = iota // add the entry, or replace the one under its key
	Remove            // delete whatever is under the key
	Drop              // delete the entry if it still names the same record
	Restamp           // set Stamp, Used and Class if it still stands for the same bytes
	Touch             // set Used and Class likewise
)

// Change is one edit of the index.
type Change struct {
	Entry
	Op Op
}

// On returns what the change makes of an entry. Either may be the zero Entry.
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
