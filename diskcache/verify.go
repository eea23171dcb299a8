package diskcache

import (
	"cmp"
	"math"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// Verdict is what Verify found. Damaged counts records and parts of the index or header. Compared counts the records that
// were compared with the source, and Stale those that differed. Whatever was bad has been dropped.
type Verdict struct {
	Records  int64    `json:"records"`
	Bytes    int64    `json:"plain_bytes"`
	Damaged  int64    `json:"damaged"`
	Compared int64    `json:"compared"`
	Stale    int64    `json:"stale"`
	Problems []string `json:"problems,omitempty"`
}

// Bad reports whether anything had to be dropped.
func (v Verdict) Bad() bool { return v.Damaged+v.Stale > 0 }

// Comparer reads a volume from its source, and passes each piece to check. It must call check from one goroutine at a
// time, and is fastest in key order.
type Comparer func(check func(key Key, version uint64, data []byte)) error

// Verify reads and checks every record of a volume. Given a Comparer, it also
// drops the records whose version is current and whose bytes are not.
func (d *Dir) Verify(id string, compare Comparer) (Verdict, error) {
	var verdict Verdict
	counters := new(counterSet)
	var sourceErr error // It is kept apart, so that maintain does not take it for a fault of the cache.
	err := d.maintain(id, counters, func(c *cacheFile) error {
		if err := c.verifyRecords(&verdict); err != nil || compare == nil {
			return err
		}
		return c.compare(&verdict, func(check func(Key, uint64, []byte)) { sourceErr = compare(check) })
	})
	verdict.Damaged, verdict.Problems = counters.total().Damaged, counters.problems()
	return verdict, cmp.Or(d.describe(err), sourceErr)
}

func (c *cacheFile) verifyRecords(verdict *Verdict) error {
	plain, before := make([]byte, MaxItem), c.counters.total().Damaged
	err := c.index.Walk(0, math.MaxUint64, func(entries []Entry) error {
		for _, e := range entries {
			verdict.Records++
			verdict.Bytes += int64(e.Length)
		}
		damaged, err := c.fetch(entries, false, c.index.Lookup, func(_ int, e Entry, record []byte) bool {
			return decodeRecord(plain[:e.Length], record, e)
		})
		if err != nil {
			return err
		}
		return c.index.Apply(damaged)
	})
	if err != nil || c.counters.total().Damaged == before {
		return err
	}
	// The repair finds the same damage again, which must not be counted twice.
	saved := c.counters
	defer func() { c.counters = saved }()
	c.counters = new(counterSet)
	if err := c.index.Prune(func(Entry) bool { return true }); err != nil {
		return err
	}
	return ignoreBusy(c.exclusively(c.reconcile))
}

// compare drops the records that have the source's version but not its bytes.
func (c *cacheFile) compare(verdict *Verdict, readSource func(check func(Key, uint64, []byte))) (err error) {
	var stale []Entry
	found := []Entry{{}}
	readSource(func(key Key, version uint64, data []byte) {
		if err == nil {
			err = c.index.Lookup([]Key{key}, found)
		}
		e := found[0]
		if err != nil || e.Length == 0 || e.Version != version {
			return
		}
		if verdict.Compared++; int(e.Length) != len(data) || e.Sum != xxh3.Hash(data) {
			verdict.Stale++
			stale = append(stale, e)
		}
		if len(stale) == batchEntries {
			stale, err = nil, c.dropStale(stale)
		}
	})
	if err == nil && len(stale) > 0 {
		err = c.dropStale(stale)
	}
	return err
}

func (c *cacheFile) dropStale(stale []Entry) error {
	if err := c.lock(unix.LOCK_SH, c.dir.timeout/2); err != nil {
		return err
	}
	var drops []index.Change
	for _, e := range stale {
		wiped, err := c.wipeHeader(e, c.index.Lookup)
		if err != nil {
			return err
		}
		e.Offset = wiped.from
		drops = append(drops, index.Change{Entry: e, Op: index.Drop})
	}
	return cmp.Or(c.sync(extent{}), c.index.Apply(drops), c.lock(unix.LOCK_UN, 0))
}
