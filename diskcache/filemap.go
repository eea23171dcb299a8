package diskcache

import (
	"cmp"
	"slices"

	"github.com/warmdump/warmdump/index"
)

const (
	// A record counts as unused after unusedDays, which is longer than a month between level 0 dumps plus the lag of
	// Entry.Used.
	unusedDays = 40

	minCell  = 4 << 20
	maxCells = 8 << 10
	// A segment is worth rewriting if 1/wasteDivisor of it is dead space.
	wasteDivisor = 8
)

// aliveFunc reports whether a version is still needed. A nil function keeps every version.
type aliveFunc = func(object, version uint64) bool

// rank is the order of eviction. Records that have long been unused go first, and then the classes from Large up.
type rank int

const (
	unusedRank rank = 0
	ranks           = index.Classes + 1
)

func rankOf(class Class) rank { return rank(index.Classes - class) }

// fileMap sums up where the records of a cache file lie. It is built from the index, in bounded memory.
type fileMap struct {
	size     int64
	cellSize int64
	cells    []cell
	entries  int64
	today    uint16
}

// cell sums up the records that begin in one part of the file. Its extent runs from the first record's start to the last
// record's end.
type cell struct {
	extent
	bytes                   [ranks]int64
	entries                 int
	firstObject, lastObject uint64
}

// mapFile drops the entries that keep rejects or that lie outside the file, and maps the rest.
func (c *cacheFile) mapFile(keep func(Entry) bool) (*fileMap, error) {
	size, err := c.size()
	if err != nil {
		return nil, err
	}
	s := &fileMap{size: size, cellSize: max(minCell, size/maxCells), today: c.dir.today()}
	s.cells = make([]cell, size/s.cellSize+1)
	return s, c.index.Prune(func(e Entry) bool {
		if e.Offset < headerSize || e.End() > size || !keep(e) {
			return false
		}
		cell := &s.cells[e.Offset/s.cellSize]
		if cell.entries == 0 {
			cell.from, cell.firstObject = e.Offset, e.Object
		}
		cell.from, cell.to, cell.lastObject = min(cell.from, e.Offset), max(cell.to, e.End()), e.Object
		cell.bytes[s.rank(e)] += int64(e.Size)
		cell.entries++
		s.entries++
		return true
	})
}

// mapLiveRecords drops dead versions, and maps the rest.
func (c *cacheFile) mapLiveRecords(alive aliveFunc) (*fileMap, error) {
	return c.mapFile(func(e Entry) bool {
		if alive == nil || alive(e.Object, e.Version) {
			return true
		}
		c.counters.add(Counters{Obsolete: 1, ObsoleteBytes: int64(e.Length)})
		return false
	})
}

func (s *fileMap) rank(e Entry) rank {
	if daysSince(e.Used, s.today) >= unusedDays {
		return unusedRank
	}
	return rankOf(e.Class)
}

// segment is either a cell with the small gap after it, or a large gap.
type segment struct {
	cell
	rewrite bool // The segment's records are to be moved, and its space reused.
}

func (s *segment) waste() int64 {
	waste := s.size()
	for _, bytes := range s.bytes {
		waste -= bytes
	}
	return max(waste, 0)
}

// plan divides the file, up to its last record, into segments, and returns how many bytes packing is likely to free. It
// marks the segments that are worth rewriting, and then less wasteful ones until want bytes are freed. It also marks
// the segments at the end of the file, whose records will fill the gaps.
func (s *fileMap) plan(want int64) (segments []segment, gain int64) {
	end := int64(headerSize)
	for _, c := range s.cells {
		switch {
		case c.entries == 0:
			continue
		case c.from-end >= bufferSize:
			segments = append(segments, segment{cell: cell{extent: extent{end, c.from}}})
		case len(segments) == 0:
			c.from = end
		default:
			segments[len(segments)-1].to = c.from
		}
		segments, end = append(segments, segment{cell: c}), max(end, c.to)
	}
	order := make([]*segment, len(segments))
	for i := range segments {
		order[i] = &segments[i]
	}
	wasteFraction := func(s *segment) float64 { return float64(s.waste()) / float64(max(s.size(), 1)) }
	slices.SortStableFunc(order, func(a, b *segment) int { return cmp.Compare(wasteFraction(b), wasteFraction(a)) })
	gain = s.size - end
	for _, st := range order {
		if st.waste() == 0 || st.waste()*wasteDivisor < st.size() && gain >= want {
			break
		}
		st.rewrite = true
		gain += st.waste()
	}
	for i := range segments {
		if segments[i].to > s.size-gain {
			segments[i].rewrite = true
		}
	}
	return segments, gain
}
