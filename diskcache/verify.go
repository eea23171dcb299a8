package diskcache

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// Verdict is what Verify found. Whatever was bad has been dropped.
type Verdict struct {
	Records  int64    `json:"records"`
	Bytes    int64    `json:"plain_bytes"`
	Damaged  int64    `json:"damaged"`  // records, and parts of the index or header
	Compared int64    `json:"compared"` // records that were compared with the source
	Stale    int64    `json:"stale"`    // and that differed from it
	Problems []string `json:"problems,omitempty"`
}

// Bad reports whether anything had to be dropped.
func (v Verdict) Bad() bool { return v.Damaged+v.Stale > 0 }

// Comparer reads a volume from its source, and passes check each piece, from one
// goroutine at a time and best in key order.
type Comparer func(check func(key Key, version uint64, data []byte)) error

// Verify reads and checks every record of a volume. Given a Comparer, it also
// drops the records whose version is current and whose bytes are not.
func (d *Dir) Verify(id string, compare Comparer) (Verdict, error) {
	var verdict Verdict
	t := new(counterSet)
	var sourceErr error
	err := d.visit(id, os.O_RDWR, t, func(c *cacheFile) error {
		if err := c.verifyRecords(&verdict); err != nil || compare == nil {
			return err
		}
		var err error
		sourceErr, err = c.compare(&verdict, compare)
		return err
	})
	switch {
	case errors.Is(err, errUnreadable):
		t.damage("its header was " + errUnreadable.Error())
		err = d.discard(id)
	case errors.Is(err, fs.ErrNotExist):
		err = d.do(stepRemove, func() error { return d.locked(func() error { return d.removeOrphan(id, t) }) })
	case errors.Is(err, errGone):
		err = nil // purged meanwhile
	}
	verdict.Damaged, verdict.Problems = t.total().Damaged, t.problems()
	return verdict, cmp.Or(d.describe(err), sourceErr)
}

// removeOrphan removes an index that has no cache file. It needs the directory's lock.
func (d *Dir) removeOrphan(id string, t *counterSet) error {
	if _, err := d.stat(filePrefix + id + dataSuffix); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if d.hasIndex(id) {
		t.damage("its cache file was missing")
	}
	return d.removeVolume(id)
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
		sortChanges(damaged)
		return c.index.Apply(damaged)
	})
	if err != nil || c.counters.total().Damaged == before {
		return err
	}
	// Mending meets the damage again, which is not to be counted twice.
	reportedCounters := c.counters
	defer func() { c.counters = reportedCounters }()
	c.counters = new(counterSet)
	if err := c.index.Prune(func(Entry) bool { return true }); err != nil {
		return err
	}
	return ignoreBusy(c.exclusively(0, c.reconcile))
}

// compare drops the records that have the source's version and not its bytes.
func (c *cacheFile) compare(verdict *Verdict, compare Comparer) (sourceErr, err error) {
	var stale []Entry
	found := []Entry{{}}
	sourceErr = compare(func(key Key, version uint64, data []byte) {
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
	return sourceErr, err
}

func (c *cacheFile) dropStale(stale []Entry) error {
	if err := c.lock(unix.LOCK_SH, c.dir.timeout/2); err != nil {
		return err
	}
	c.index.Forget()
	var drops []index.Change
	for _, e := range stale {
		wiped, err := c.wipeHeader(e, c.index.Lookup)
		if err != nil {
			return err
		}
		e.Offset = wiped.from
		drops = append(drops, index.Change{Entry: e, Op: index.Drop})
	}
	sortChanges(drops)
	return cmp.Or(c.sync(extent{}), c.index.Apply(drops), c.lock(unix.LOCK_UN, 0))
}
