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
	bucketPrefix    = "entries1" // the digit is the format's version
	maxRangeEntries = 4096
	maxRanges       = 8
	rangeLifetime   = 2 * time.Second // how long another process's changes may go unseen
)

var (
	// ErrDamaged means that the file is broken, in an unknown format or another
	// cache file's, and that this Index does not mend it.
	ErrDamaged = errors.New("the index is damaged")
	// ErrFull means that the file had to grow, and was not allowed to.
	ErrFull = errors.New("no room for the index")
)

// File is how an Index reaches its file.
type File interface {
	// Use opens the file, flocks it (exclusively to write) and calls fn, which may
	// close it. Use unlocks it in any case.
	Use(write bool, fn func(*os.File) error) error
	// Grow lengthens the file by up to so many bytes, or returns ErrFull.
	Grow(bytes int64) error
	// Damaged is told of each rebuild, and of each bad value that is passed over.
	Damaged()
}

// Index is safe for concurrent use. It holds nothing open.
type Index struct {
	file    File
	bucket  []byte
	repairs bool
	stale   atomic.Bool // the windows are

	mu     sync.Mutex
	ranges []*keyRange // the last used first
}

// window is all that the index held between two keys, inclusive.
type keyRange struct {
	from, through Key
	entries       []Entry
	damaged       []Key // the bounds of values that were skipped
	loaded        time.Time
}

// New returns the index in a file, for the cache file that the epoch identifies.
// An empty file is an empty index. If it mends, it rebuilds a file that it finds damaged.
func New(file File, epoch uint64, repairs bool) *Index {
	return &Index{file: file, repairs: repairs, bucket: binary.BigEndian.AppendUint64([]byte(bucketPrefix), epoch)}
}

// Lookup sets into[i] to the entry for keys[i], or to the zero Entry.
// It reads ahead, and is fastest when keys rise.
func (x *Index) Lookup(keys []Key, into []Entry) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	stale := x.stale.Swap(false)
	x.ranges = slices.DeleteFunc(x.ranges, func(w *keyRange) bool { return stale || time.Since(w.loaded) > rangeLifetime })
	for i, key := range keys {
		w, err := x.rangeFor(key)
		if err != nil {
			return err
		}
		into[i] = Entry{}
		if at, found := slices.BinarySearchFunc(w.entries, key, Entry.Compare); found {
			into[i] = w.entries[at]
		}
	}
	return nil
}

// Forget makes the next Lookup see what other processes have changed.
func (x *Index) Forget() { x.stale.Store(true) }

func (x *Index) rangeFor(key Key) (*keyRange, error) {
	at := slices.IndexFunc(x.ranges, func(w *keyRange) bool {
		return w.from.Compare(key) <= 0 && key.Compare(w.through) <= 0
	})
	if at < 0 {
		w := new(keyRange)
		if err := x.load(w, key); err != nil {
			return nil, err
		}
		at = min(len(x.ranges), maxRanges-1)
		x.ranges = append(x.ranges[:at], w)
	}
	w := x.ranges[at]
	copy(x.ranges[1:], x.ranges[:at])
	x.ranges[0] = w
	return w, nil
}

// load fills a window with whole values, from the one that a key belongs in.
func (x *Index) load(w *keyRange, from Key) error {
	err := x.transact(false, func(t tree) error {
		*w = keyRange{from: from, entries: w.entries[:0], loaded: time.Now()}
		for key := from; len(w.entries)+len(w.damaged) < maxRangeEntries && w.through != lastKey; key = w.through.next() {
			bound, value, err := t.seek(key)
			if err != nil {
				return err
			}
			if w.through = bound; value == nil {
				break
			}
			var ok bool
			start := len(w.entries)
			w.entries, ok = decodeValue(w.entries, bound, value)
			if !ok || start > 0 && w.entries[start].Compare(w.entries[start-1].Key) <= 0 {
				w.entries, w.damaged = w.entries[:start], append(w.damaged, bound)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(w.entries) > 0 && w.entries[0].Compare(from) < 0 {
		w.from = w.entries[0].Key
	}
	for range w.damaged {
		x.file.Damaged()
	}
	return nil
}

// Scan passes visit the entries of objects first to last, in order, a batch at a
// time. The file is not held meanwhile, and the batch is visit's until it returns.
func (x *Index) Walk(first, last uint64, visit func([]Entry) error) error {
	return x.walkRanges(first, last, func(entries []Entry, _ []Key) error { return visit(entries) })
}

func (x *Index) walkRanges(first, last uint64, visit func(entries []Entry, damaged []Key) error) error {
	w := new(keyRange)
	for from := (Key{Object: first}); from.Object <= last && w.through != lastKey; from = w.through.next() {
		if err := x.load(w, from); err != nil {
			return err
		}
		entries := slices.DeleteFunc(w.entries, func(e Entry) bool { return e.Compare(from) < 0 || e.Object > last })
		if err := visit(entries, w.damaged); err != nil {
			return err
		}
	}
	return nil
}

// End returns an offset that no record reaches past.
func (x *Index) End() (int64, error) {
	end := new(uint64)
	err := x.transact(false, func(t tree) error {
		if t.bucket != nil {
			*end = min(t.bucket.Sequence(), maxOffset)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return int64(*end), nil
}
