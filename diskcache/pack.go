package diskcache

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/warmdump/warmdump/index"
)

// Space comes back only from the end of a cache file, since not every system can
// punch holes: records slide down into the gaps, and the file is cut. Everything
// here needs the cache file's flock, exclusively.
const (
	packEntries = 32 << 10 // sorted in memory at once
	moveBytes   = 16 << 20 // out of the index at once, and so lost to a crash
	indexSlack  = 64 << 10 // an index is rewritten once it is over twice its due size by this much
)

// reconcile makes the file and the index agree on where the records end, which
// they do not after a kill, or if either was cut or replaced.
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
	known, err := c.index.End()
	if err == nil && known > end {
		err = c.index.SetEnd(end)
	}
	if err != nil {
		return err
	}
	return c.dir.do(stepCut, func() error {
		if size, err := linkedSize(c.data); err != nil || size <= end {
			return err
		}
		return c.data.Truncate(end)
	})
}

// tidy drops dead versions, and packs the file if that gains one part in worth.
func (c *cacheFile) reclaim(alive aliveFunc, worth int64) error {
	s, err := c.mapLiveRecords(alive)
	if err != nil {
		return err
	}
	if segments, gain := s.plan(0); gain > 0 && gain*worth >= s.size-headerSize {
		if err := c.pack(segments); err != nil {
			return err
		}
	}
	return c.compactIndex(s.entries)
}

// evict frees about so many bytes, if dead space and records up to a rank come
// to that. Within a rank the end of the file goes first, which needs least moving.
func (c *cacheFile) evict(alive aliveFunc, want int64, most rank) error {
	s, err := c.mapLiveRecords(alive)
	if err != nil {
		return err
	}
	_, gain := s.plan(0)
	quotas, freed := make([][ranks]int64, len(s.cells)), gain
	for r := unusedRank; r <= most; r++ {
		for i := len(s.cells) - 1; i >= 0 && freed < want; i-- {
			quotas[i][r] = min(s.cells[i].bytes[r], want-freed)
			freed += quotas[i][r]
		}
	}
	if freed == gain && gain < want {
		return nil
	}
	var evicted Counters
	after, err := c.mapFile(func(e Entry) bool {
		quota := &quotas[min(e.Offset, s.size)/s.cellSize][s.rank(e)]
		if *quota <= 0 {
			return true
		}
		*quota -= int64(e.Size)
		evicted.add(Counters{Evicted: 1, EvictedBytes: int64(e.Length)}, 1)
		return false
	})
	if c.counters.add(evicted); err != nil {
		return err
	}
	segments, _ := after.plan(freed)
	if err := c.pack(segments); err != nil {
		return err
	}
	return c.compactIndex(after.entries)
}

// shrink takes the volume's two files from one size down to about another.
func (c *cacheFile) shrink(from, to int64) error {
	size, err := c.size()
	if err != nil {
		return err
	}
	// The index shrinks along with the records, if it is large enough to be rewritten.
	want := from - to
	if from-size > to/2 {
		want = size - int64(float64(size)*float64(to)/float64(from)/2)
	}
	return c.evict(nil, want, rankOf(Metadata))
}

// holes hands out the space of the loose stretches, in order.
type holes struct {
	free []extent
	end  int64 // of the last record that has a place
}

// place finds a record a place no further on than its own, so that it overwrites
// only records that have already been read.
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

// pack slides the records of the loose stretches together, and cuts the file.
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

// entriesIn returns the entries of the records in some stretches, in offset order.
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

// move moves the first few records, and returns the rest. They leave the index
// meanwhile, so that neither a reader nor a crash finds an entry without its record.
func (c *cacheFile) move(entries []Entry, h *holes) ([]Entry, error) {
	var (
		drops, puts []index.Change
		movers      []Entry
		places      []int64
	)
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
	sortChanges(drops)
	if err := c.index.Apply(drops); err != nil || len(movers) == 0 {
		return entries, err
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	out, outAt := buffer[:0], places[0]
	err := c.readRecords(len(movers), func(n int) Entry { return movers[n] }, false, func(n int, record []byte) error {
		e := movers[n]
		if len(record) != int(e.Size) || !hasHeader(record, e) {
			return nil
		}
		if places[n] != outAt+int64(len(out)) || len(out)+len(record) > bufferSize {
			if err := c.writeAt(out, outAt); err != nil {
				return err
			}
			out, outAt = out[:0], places[n]
		}
		e.Offset = places[n]
		out, puts = append(out, record...), append(puts, index.Change{Entry: e})
		return nil
	})
	if err == nil {
		err = c.writeAt(out, outAt)
	}
	if err == nil {
		buffers.Put(buffer)
		err = c.sync(extent{places[0], outAt + int64(len(out))})
	}
	if err != nil {
		return nil, err
	}
	sortChanges(puts)
	if err := c.index.Apply(puts); !errors.Is(err, index.ErrFull) {
		return entries, err
	}
	return entries, nil
}

// compactIndex rewrites an index that is mostly free pages, since bbolt's file never shrinks.
func (c *cacheFile) compactIndex(entries int64) error {
	d, fresh := c.dir, c.fileName(newIndexSuffix)
	worthwhile, err := try(&d.disk, stepOpen, func() (worthwhile bool, err error) {
		err = d.locked(func() error {
			if err := c.checkLength(0); err != nil {
				return err
			}
			st, err := d.stat(c.fileName(indexSuffix))
			if errors.Is(err, fs.ErrNotExist) {
				return errGone
			}
			// A kill may have left a half-written one.
			if err := cmp.Or(err, d.remove(fresh)); err != nil || st.Size <= indexSlack+2*entries*index.EntryBytes {
				return err
			}
			u, err := d.measure()
			if worthwhile = c.overBudget || u.free() >= index.MinSize+entries*index.EntryBytes; err != nil || !worthwhile {
				return err
			}
			return d.writeFile(fresh, "")
		})
		return worthwhile, err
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
	return c.withHeader(func() error {
		if failed != nil {
			return d.remove(fresh)
		}
		return d.rename(fresh, c.fileName(indexSuffix))
	})
}
