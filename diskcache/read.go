package diskcache

import (
	"cmp"
	"slices"

	"github.com/warmdump/warmdump/index"
)

const (
	maxGap = 32 << 10 // Reading over a gap of this size is cheaper than another call.
	// A run leaves at most this much of the cache file in the host's page cache.
	pageCacheShare = 1 << 30
	// Entry.Used is renewed when it is this many days old, so that a warm run seldom writes.
	touchDays = 7
)

// Lookup sets into[i] to the entry for keys[i], or to the zero Entry. It also sees what this handle has stored and not
// yet committed. It is fastest when keys rise.
func (v *Volume) Lookup(keys []Key, into []Entry) {
	if !v.with(func(s *session) error { return s.lookup(keys, into) }) {
		clear(into[:len(keys)])
	}
}

// Read asks for the bytes of one entry.
type Read struct {
	Entry Entry
	Into  []byte // Into must be Entry.Length bytes long. Its contents are undefined unless OK is set.
	// Reclassed says that the caller has changed Entry.Class, and that the index should record the new class.
	Reclassed bool
	OK        bool
}

// Read fetches records, merging neighbours into single reads. The entry of a
// damaged record is dropped, so that the next Store writes it anew.
func (v *Volume) Read(reads []Read) {
	wanted, entries := make([]*Read, 0, len(reads)), make([]Entry, 0, len(reads))
	var bytes int64
	for i := range reads {
		r := &reads[i]
		if r.OK = false; r.Entry.Length != 0 && len(r.Into) == int(r.Entry.Length) {
			wanted, entries = append(wanted, r), append(entries, r.Entry)
			bytes += int64(r.Entry.Size)
		}
	}
	v.with(func(s *session) error {
		var changes []index.Change
		keepPages, today := s.bytesRead.Add(bytes) < pageCacheShare, v.dir.today()
		damaged, err := s.fetch(entries, keepPages, s.lookup, func(i int, e Entry, record []byte) bool {
			r := wanted[i]
			if r.OK = decodeRecord(r.Into, record, e); r.OK && (r.Reclassed || daysSince(e.Used, today) >= touchDays) {
				e.Used, e.Class = today, r.Entry.Class
				changes = append(changes, index.Change{Entry: e, Op: index.Touch})
			}
			return r.OK
		})
		if err != nil {
			return err
		}
		s.queue(append(changes, damaged...), extent{})
		s.throttle()
		return nil
	})
}

func daysSince(day, today uint16) int { return int(today) - int(day) }

type lookupFunc func(keys []Key, into []Entry) error

// fetch passes the record of each entry to accept. A rejected record may have been moved or evicted since it was looked
// up, so it is looked up again. fetch counts the records that are really damaged, and returns the changes that drop them.
func (c *cacheFile) fetch(entries []Entry, keepPages bool, lookup lookupFunc,
	accept func(i int, e Entry, record []byte) bool,
) (damaged []index.Change, _ error) {
	places := make([]int, len(entries))
	for i := range places {
		places[i] = i
	}
	for attempt := 0; attempt < 4 && len(places) > 0; attempt++ {
		slices.SortFunc(places, func(a, b int) int { return cmp.Compare(entries[a].Offset, entries[b].Offset) })
		var failed []int
		var keys []Key
		err := c.readRecords(len(places), func(n int) Entry { return entries[places[n]] }, keepPages, func(n int, record []byte) error {
			if i := places[n]; !accept(i, entries[i], record) {
				failed, keys = append(failed, i), append(keys, entries[i].Key)
			}
			return nil
		})
		if err != nil || len(failed) == 0 {
			return damaged, err
		}
		c.index.Forget()
		current := make([]Entry, len(keys))
		if err := lookup(keys, current); err != nil {
			return nil, err
		}
		places = places[:0]
		for n, i := range failed {
			switch now := current[n]; {
			case !sameBytes(now, entries[i]): // The record was evicted or replaced.
			case now.Offset != entries[i].Offset, attempt == 0: // The record may have been dropped and stored again at the same offset.
				entries[i], places = now, append(places, i)
			default:
				c.counters.damage("a record was damaged")
				damaged = append(damaged, index.Change{Entry: now, Op: index.Drop})
			}
		}
	}
	return damaged, nil
}

func sameBytes(a, b Entry) bool {
	return a.Length == b.Length && a.Version == b.Version && a.Sum == b.Sum
}

// readRecords reads the records of count entries, which are in offset order, and passes each to visit unchecked. A record
// that reaches past the end of the file is cut short.
func (c *cacheFile) readRecords(count int, entry func(int) Entry, keepPages bool, visit func(n int, record []byte) error) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	for n := 0; n < count; {
		first := entry(n)
		span, next := extent{first.Offset, min(first.End(), first.Offset+bufferSize)}, n+1
		for ; next < count; next++ {
			e := entry(next)
			if e.Offset > span.to+maxGap || e.End() > span.from+bufferSize {
				break
			}
			span.to = max(span.to, e.End())
		}
		got, err := c.readAt(buffer[:span.size()], span.from, keepPages)
		if err != nil {
			return err
		}
		for size := int64(len(got)); n < next; n++ {
			e := entry(n)
			if err := visit(n, got[min(e.Offset-span.from, size):min(e.End()-span.from, size)]); err != nil {
				return err
			}
		}
	}
	buffers.Put(buffer)
	return nil
}
