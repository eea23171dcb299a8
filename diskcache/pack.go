package diskcache

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// Space is freed only at the end of a cache file, since not every system can punch holes. Packing moves records down
// into the gaps, and then cuts the file. Everything in this file needs the cache file's flock, exclusively.
const (
	packEntries = 32 << 10 // At most this many entries are sorted in memory at once.
	moveBytes   = 16 << 20 // At most this much is out of the index at once, and so can be lost in a crash.
	indexSlack  = 64 << 10 // An index is rewritten once it exceeds twice its expected size by this much.
)

// reconcile makes the file and the index agree on where the records end. They disagree after a kill, or if either was cut
// or replaced.
func (c *cacheFile) reconcile() error {
	end, err := c.index.End()
	if err != nil {
		return err
	}
	size, err := c.size()
	if err != nil {
		return err
	}
	if size < end {
		c.counters.damage("it was cut short")
		if _, err := c.mapLiveRecords(nil); err != nil {
			return err
		}
	}
	return c.cut(max(min(size, end), headerSize))
}

// cut ends the file at an offset that no entry reaches past.
func (c *cacheFile) cut(end int64) error {
	if err := c.index.LowerEnd(end); err != nil {
		return err
	}
	return c.truncate(end)
}

// truncate never lengthens the file.
func (c *cacheFile) truncate(end int64) error {
	return c.dir.do(stepCut, func() error {
		if size, err := linkedSize(c.data); err != nil || size <= end {
			return err
		}
		return c.data.Truncate(end)
	})
}

// reclaim drops dead versions, and packs the file if that frees at least 1/divisor of it.
func (c *cacheFile) reclaim(alive aliveFunc, divisor int64) error {
	s, err := c.mapLiveRecords(alive)
	if err != nil {
		return err
	}
	if segments, gain := s.plan(0); gain > 0 && gain*divisor >= s.size-headerSize {
		if err := c.pack(segments); err != nil {
			return err
		}
	}
	return c.compactIndex(s.entries)
}

// evict frees about want bytes, from dead space and from records up to maxRank. Within a rank, the records at the end of
// the file go first, since that moves the fewest others.
func (c *cacheFile) evict(alive aliveFunc, want int64, maxRank rank) error {
	s, err := c.mapLiveRecords(alive)
	if err != nil {
		return err
	}
	_, gain := s.plan(0)
	quotas, freed := make([][ranks]int64, len(s.cells)), gain
	for r := unusedRank; r <= maxRank; r++ {
		for i := len(s.cells) - 1; i >= 0 && freed < want; i-- {
			quotas[i][r] = min(s.cells[i].bytes[r], want-freed)
			freed += quotas[i][r]
		}
	}
	if freed == gain && gain < want {
		return nil
	}
	after, err := c.mapFile(func(e Entry) bool {
		quota := &quotas[min(e.Offset, s.size)/s.cellSize][s.rank(e)]
		if *quota <= 0 {
			return true
		}
		*quota -= int64(e.Size)
		c.counters.add(Counters{Evicted: 1, EvictedBytes: int64(e.Length)})
		return false
	})
	if err != nil {
		return err
	}
	segments, _ := after.plan(freed)
	if err := c.pack(segments); err != nil {
		return err
	}
	return c.compactIndex(after.entries)
}

// shrink reduces the total size of the volume's two files from one size to about another.
func (c *cacheFile) shrink(from, to int64) error {
	size, err := c.size()
	if err != nil {
		return err
	}
	// If the index alone takes over half of the target, a share of the records goes, and the index shrinks with them.
	want := from - to
	if from-size > to/2 {
		want = size - int64(float64(size)*float64(to)/float64(from)/2)
	}
	if err := c.evict(nil, want, rankOf(Metadata)); !c.overBudget || !errors.Is(err, unix.ENOSPC) {
		return err
	}
	// The index needs room even to drop entries, so on a full disk some records must go before their entries.
	end := max(size-MaxItem-(from-size)/8, headerSize)
	if err := c.truncate(end); err != nil {
		return err
	}
	if _, err := c.mapLiveRecords(nil); err != nil {
		return err
	}
	return c.cut(end)
}

// holes allocates the space of the segments that are being rewritten, in order.
type holes struct {
	free []extent
	end  int64 // The last record that has been placed ends here.
}

// place finds a record an offset no higher than its own, so that it overwrites only records that have already been read.
func (h *holes) place(e Entry) (int64, bool) {
	for ; len(h.free) > 0 && h.free[0].from <= e.Offset; h.free = h.free[1:] {
		if hole := &h.free[0]; hole.size() >= int64(e.Size) {
			at := hole.from
			hole.from += int64(e.Size)
			h.end = max(h.end, hole.from)
			return at, true
		}
	}
	return 0, false
}

// pack closes the gaps in the segments that are marked for rewriting, and cuts the file.
func (c *cacheFile) pack(segments []segment) error {
	h := holes{end: headerSize}
	for _, s := range segments {
		if last := len(h.free) - 1; !s.rewrite {
			h.end = s.to
		} else if last >= 0 && h.free[last].to == s.from {
			h.free[last].to = s.to
		} else {
			h.free = append(h.free, s.extent)
		}
	}
	rewrite := slices.DeleteFunc(segments, func(s segment) bool { return !s.rewrite || s.entries == 0 })
	for len(rewrite) > 0 {
		count := 1
		for total := rewrite[0].entries; count < len(rewrite) && total+rewrite[count].entries <= packEntries; count++ {
			total += rewrite[count].entries
		}
		entries, err := c.entriesIn(rewrite[:count])
		for err == nil && len(entries) > 0 {
			entries, err = c.move(entries, &h)
		}
		if err != nil {
			return err
		}
		rewrite = rewrite[count:]
	}
	return c.cut(h.end)
}

// entriesIn returns the entries of the records in some segments, in offset order.
func (c *cacheFile) entriesIn(segments []segment) ([]Entry, error) {
	first, last, count := uint64(math.MaxUint64), uint64(0), 0
	for _, s := range segments {
		first, last, count = min(first, s.firstObject), max(last, s.lastObject), count+s.entries
	}
	found := make([]Entry, 0, count)
	err := c.index.Walk(first, last, func(entries []Entry) error {
		for _, e := range entries {
			at, _ := slices.BinarySearchFunc(segments, e.Offset+1, func(s segment, end int64) int { return cmp.Compare(s.to, end) })
			if at < len(segments) && segments[at].from <= e.Offset {
				found = append(found, e)
			}
		}
		return nil
	})
	slices.SortFunc(found, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
	return found, err
}

// move moves the first few records, and returns the rest. The records are out of the index while they move, so that no
// entry is ever without its record, for a reader or after a crash.
func (c *cacheFile) move(entries []Entry, h *holes) ([]Entry, error) {
	var drops, puts []index.Change
	var movers []Entry
	var places []int64
	for bytes := 0; len(entries) > 0 && bytes < moveBytes && len(drops) < batchEntries; entries = entries[1:] {
		e := entries[0]
		at, ok := h.place(e)
		if ok && at == e.Offset {
			continue
		}
		if drops = append(drops, index.Change{Entry: e, Op: index.Drop}); ok {
			movers, places, bytes = append(movers, e), append(places, at), bytes+int(e.Size)
		}
	}
	if err := retry(func() error { return c.index.Apply(drops) }); err != nil || len(movers) == 0 {
		return entries, err
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	out, outAt, done := buffer[:0], places[0], 0
	copyRecord := func(_ int, record []byte) error {
		if e := movers[done]; len(record) == int(e.Size) && hasHeader(record, e) {
			if e.Offset = places[done]; e.Offset != outAt+int64(len(out)) || len(out)+len(record) > bufferSize {
				if err := c.writeAt(out, outAt); err != nil {
					return err
				}
				out, outAt = out[:0], e.Offset
			}
			out, puts = append(out, record...), append(puts, index.Change{Entry: e})
		}
		done++
		return nil
	}
	err := retry(func() error {
		rest := movers[done:]
		if err := c.readRecords(len(rest), func(n int) Entry { return rest[n] }, false, copyRecord); err != nil {
			return err
		}
		if err := cmp.Or(c.writeAt(out, outAt), c.sync(extent{places[0], outAt + int64(len(out))})); err != nil {
			return err
		}
		return c.index.Apply(puts)
	})
	if err != nil && !errors.Is(err, index.ErrFull) {
		return nil, err
	}
	buffers.Put(buffer)
	return entries, nil
}

// retry repeats work twice if a system call fails, since records that are left out of the index are lost.
func retry(work func() error) error {
	err := work()
	for left := 2; left > 0 && errors.As(err, new(unix.Errno)); left-- {
		time.Sleep(retryPause)
		err = work()
	}
	return err
}

// compactIndex rewrites an index that is mostly free pages, since bbolt's file never shrinks.
func (c *cacheFile) compactIndex(entries int64) error {
	d, fresh := c.dir, c.fileName(newIndexSuffix)
	worthwhile, err := tryLocked(&d.disk, stepOpen, func() (bool, error) {
		if err := c.checkLength(0); err != nil {
			return false, err
		}
		st, err := d.stat(c.fileName(indexSuffix))
		if errors.Is(err, fs.ErrNotExist) {
			return false, errGone
		}
		// A kill may have left a half-written copy.
		if err := cmp.Or(err, d.remove(fresh)); err != nil || st.Size <= indexSlack+2*entries*index.EntryBytes {
			return false, err
		}
		if u, err := d.measure(); err != nil || !c.overBudget && u.free() < index.MinSize+entries*index.EntryBytes {
			return false, err
		}
		return true, d.writeFile(fresh, "")
	})
	if err != nil || !worthwhile {
		return err
	}
	copied := index.New(indexFile{c, newIndexSuffix}, c.epoch, false)
	failed := c.index.Walk(0, math.MaxUint64, func(entries []Entry) error {
		puts := make([]index.Change, len(entries))
		for i, e := range entries {
			puts[i].Entry = e
		}
		return copied.Apply(puts)
	})
	if failed != nil && !errors.Is(failed, index.ErrFull) {
		return failed
	}
	return d.doLocked(stepHeader, func() error {
		if err := c.checkLength(headerSize); err != nil {
			return err
		}
		if failed != nil {
			return d.remove(fresh)
		}
		return d.rename(fresh, c.fileName(indexSuffix))
	})
}
