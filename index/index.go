package index

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// MinSize is the size that the file may reach without a call of Grow.
const MinSize = 32 << 10

const (
	bucketPrefix = "entries1" // The digit is the format's version.

	// Lookup keeps a few ranges of decoded entries. It may miss another process's changes for the lifetime of a range.
	maxRanges       = 8
	maxRangeEntries = 4096
	rangeLifetime   = 2 * time.Second
	// A lookup that falls within readAheadLeaves after a range counts as sequential. Decoding that many leaves costs
	// about as much as opening the file again.
	readAheadLeaves = 8
)

var (
	// ErrDamaged means that the file is corrupt, has an unknown format or belongs to another cache file, and that this
	// Index has not repaired it.
	ErrDamaged = errors.New("the index is damaged")
	// ErrFull means that the file had to grow, and was not allowed to.
	ErrFull = errors.New("no room for the index")
)

// File gives an Index access to its file.
type File interface {
	// Use opens the file, flocks it (exclusively for a write) and calls fn, which may close it. Use always unlocks it.
	Use(write bool, fn func(*os.File) error) error
	// Grow lengthens the file by at most the given number of bytes, or returns ErrFull.
	Grow(bytes int64) error
	// Damaged is called for each rebuild, and for each corrupt value that is skipped.
	Damaged()
}

// Index is safe for concurrent use. It keeps no file open between calls.
type Index struct {
	file    File
	bucket  []byte
	repairs bool
	stale   atomic.Bool // The next Lookup must discard the ranges.

	mu     sync.Mutex
	ranges []*keyRange // The most recently used range comes first.
}

// keyRange holds all the entries that the index had between two keys, inclusive.
type keyRange struct {
	from, through Key
	entries       []Entry
	damaged       []Key // These are the bounds of the values that failed their checks.
	lastLeaf      int
	loaded        time.Time
}

// New returns the index in a file, for the cache file that the epoch identifies. An empty file is an empty index. If
// repairs is set, the Index rebuilds a file that it finds damaged.
func New(file File, epoch uint64, repairs bool) *Index {
	return &Index{file: file, repairs: repairs, bucket: binary.BigEndian.AppendUint64([]byte(bucketPrefix), epoch)}
}

// Lookup sets into[i] to the entry for keys[i], or to the zero Entry. It reads ahead while keys rise.
func (x *Index) Lookup(keys []Key, into []Entry) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	stale := x.stale.Swap(false)
	x.ranges = slices.DeleteFunc(x.ranges, func(r *keyRange) bool { return stale || time.Since(r.loaded) > rangeLifetime })
	for i, key := range keys {
		r, err := x.rangeFor(key)
		if err != nil {
			return err
		}
		into[i] = Entry{}
		if at, found := slices.BinarySearchFunc(r.entries, key, Entry.Compare); found {
			into[i] = r.entries[at]
		}
	}
	return nil
}

// Forget makes the next Lookup see what other processes have changed.
func (x *Index) Forget() { x.stale.Store(true) }

// rangeFor returns a range that covers a key, and moves it to the front. A new range replaces the least recently used.
func (x *Index) rangeFor(key Key) (*keyRange, error) {
	at := slices.IndexFunc(x.ranges, func(r *keyRange) bool { return r.from.Compare(key) <= 0 && key.Compare(r.through) <= 0 })
	if at < 0 {
		r := new(keyRange)
		// The list is copied because an abandoned load may outlive the lock.
		if err := x.load(r, key, 1, slices.Clone(x.ranges)); err != nil {
			return nil, err
		}
		at = min(len(x.ranges), maxRanges-1)
		x.ranges = append(x.ranges[:at], r)
	}
	r := x.ranges[at]
	copy(x.ranges[1:], x.ranges[:at])
	x.ranges[0] = r
	return r, nil
}

// readAhead returns how many entries to load, starting at a leaf. A random lookup loads one value. A sequential one
// loads four times as much as the range that it follows.
func readAhead(earlier []*keyRange, leaf int) (count int) {
	for _, r := range earlier {
		if leaf >= r.lastLeaf && leaf <= r.lastLeaf+readAheadLeaves {
			count = max(count, 4*len(r.entries))
		}
	}
	return min(count, maxRangeEntries)
}

// load fills a range with whole values, starting at the one that a key belongs in. It stops once it has the least
// number of entries, or more if the range follows an earlier one.
func (x *Index) load(r *keyRange, from Key, least int, earlier []*keyRange) error {
	err := x.transact(false, func(t *tree) error {
		*r = keyRange{from: from, entries: r.entries[:0], loaded: time.Now()}
		for key, want := from, 1; len(r.entries)+len(r.damaged) < want && r.through != lastKey; key = r.through.next() {
			value, err := t.seek(key)
			if r.through, r.lastLeaf = value.bound, value.leaf; err != nil || value.data == nil {
				return err
			}
			if key == from {
				want = max(least, readAhead(earlier, value.leaf))
				r.entries = slices.Grow(r.entries, want+valueEntries*3/2)
			}
			var ok bool
			start := len(r.entries)
			r.entries, ok = decodeValue(r.entries, value.bound, value.data)
			if !ok || start > 0 && r.entries[start].Compare(r.entries[start-1].Key) <= 0 {
				r.entries, r.damaged = r.entries[:start], append(r.damaged, value.bound)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(r.entries) > 0 && r.entries[0].Compare(from) < 0 {
		r.from = r.entries[0].Key
	}
	for range r.damaged {
		x.file.Damaged()
	}
	return nil
}

// Walk passes visit the entries of objects first to last, in order, a batch at a time. The file is not locked while visit
// runs. visit may change the batch, but must not keep it.
func (x *Index) Walk(first, last uint64, visit func([]Entry) error) error {
	return x.walkRanges(first, last, func(entries []Entry, _ []Key) error { return visit(entries) })
}

func (x *Index) walkRanges(first, last uint64, visit func(entries []Entry, damaged []Key) error) error {
	r := new(keyRange)
	for from := (Key{Object: first}); from.Object <= last && r.through != lastKey; from = r.through.next() {
		if err := x.load(r, from, maxRangeEntries, nil); err != nil {
			return err
		}
		entries := slices.DeleteFunc(r.entries, func(e Entry) bool { return e.Compare(from) < 0 || e.Object > last })
		if err := visit(entries, r.damaged); err != nil {
			return err
		}
	}
	return nil
}

// End returns an offset that no record reaches past.
func (x *Index) End() (int64, error) {
	var end uint64
	if err := x.transact(false, func(t *tree) error { end = t.sequence; return nil }); err != nil {
		return 0, err
	}
	return int64(min(end, maxOffset)), nil
}
