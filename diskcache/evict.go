package diskcache

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// A nightly dump is a loop, and evicting by recency gets no hits from a loop that is larger than the cache. So live
// records are evicted only for more valuable ones. A session that needs room takes it a step at a time, in this order:
//
//  1. dead space, in any volume;
//  2. records that have long been unused, in any volume;
//  3. records of a volume that is much larger than its own;
//  4. its own records of a less valuable class.
//
// If none of those makes room, the session refuses the class.
const (
	stepsInBudget = 16
	retryPause    = 100 * time.Millisecond
	// A file is packed for its dead space only if that frees 1/32 of it when room is short, or 1/4 at Close.
	minGainUnderPressure = 32
	minGainAtClose       = 4
)

// findRoom makes the region large enough for a record, or else starts refusing its class. It needs s.writing.
func (s *session) findRoom(e Entry) error {
	err := s.reserve(int64(e.Size))
	var failed error
	// Each call of after takes one step if room is still short, and then tries to reserve again.
	after := func(free func(usage, Entry) error) {
		if isShortage(err) && failed == nil {
			if failed = s.makeRoom(free, e); failed == nil {
				err = s.reserve(int64(e.Size))
			}
		}
	}
	after(func(usage, Entry) error { return nil }) // The commit alone frees the space that was set aside for the index.
	if time.Now().After(s.nextSearch) {
		after(s.freeDead)
		after(s.freeUnused)
		after(s.freeShare)
		if isShortage(err) { // These steps read every index, and repeating them soon would find nothing.
			s.nextSearch = time.Now().Add(refusalPeriod)
		}
	}
	if errors.Is(err, errDiskFull) { // The user is told even if evicting other classes makes room.
		s.volume.warn(s.dir.describe(err).Error() + "; keeping less in it")
	}
	for lesser := Large; lesser > e.Class; lesser-- {
		after(func(u usage, e Entry) error { return s.displace(u, e, lesser) })
	}
	if failed != nil {
		return failed
	}
	if errors.Is(err, errBusy) {
		s.volume.warn(s.dir.describe(err).Error() + "; adding no more to it for now")
	}
	if isShortage(err) || errors.Is(err, errBusy) {
		s.admission.refuse(e.Class)
		return nil
	}
	return err
}

func (s *session) makeRoom(free func(usage, Entry) error, e Entry) error {
	if err := s.endWriting(); err != nil {
		return err
	}
	u, err := s.dir.usage()
	if err != nil {
		return err
	}
	return ignoreBusy(free(u, e))
}

func isShortage(err error) bool { return errors.Is(err, errNoRoom) || errors.Is(err, errDiskFull) }

// bytesToFree returns a whole step of the budget, so that the next record does not have to look for room again.
func bytesToFree(u usage, e Entry, steps int64) int64 {
	return max(u.limit/steps, 2*int64(e.Size)) - min(u.freeForRecords(), 0)
}

func (s *session) freeDead(u usage, e Entry) error {
	return s.eachVolume(u, e, func(c *cacheFile, alive aliveFunc) error { return c.reclaim(alive, minGainUnderPressure) })
}

func (s *session) freeUnused(u usage, e Entry) error {
	return s.eachVolume(u, e, func(c *cacheFile, alive aliveFunc) error {
		return c.evict(alive, bytesToFree(u, e, stepsInBudget), unusedRank)
	})
}

// eachVolume runs work on the session's volume and then on the others, until there is room.
func (s *session) eachVolume(u usage, e Entry, work func(*cacheFile, aliveFunc) error) error {
	if err := ignoreBusy(s.ownVolume(work)); err != nil {
		return err
	}
	for _, other := range u.volumes {
		if now, err := s.dir.usage(); err != nil || now.freeForRecords() >= int64(e.Size) {
			return err
		}
		if other != s.id {
			s.takeFrom(other, func(c *cacheFile) error { return work(c, nil) })
		}
	}
	return nil
}

// takeFrom runs work that frees space in another volume, and reports whether that succeeded. A volume that is busy or
// fails is skipped. If the disk has stalled, the session's next call reports that.
func (s *session) takeFrom(id string, work func(*cacheFile) error) bool {
	err := s.dir.otherVolume(id, false, work)
	if ignoreBusy(err) != nil && s.dir.stalled() == nil {
		s.volume.warn(fmt.Sprintf("cache file %s: %v; taking no space from it", s.dir.dataPath(id), withoutPath(err)))
	}
	return err == nil
}

// freeShare evicts from a much larger volume. It stops well before the two are equal, so that they do not take the same
// space from each other every night.
func (s *session) freeShare(u usage, e Entry) error {
	for _, other := range u.volumes {
		lead := u.sizes[other] - u.sizes[s.id]
		evict := func(c *cacheFile) error {
			return c.evict(nil, min(bytesToFree(u, e, stepsInBudget), lead/2), rankOf(Metadata))
		}
		if lead < max(u.limit/stepsInBudget, 2*int64(e.Size)) || s.takeFrom(other, evict) {
			break
		}
	}
	return nil
}

// displace evicts records of a less valuable class, and refuses that class, which would otherwise take the room back.
func (s *session) displace(u usage, e Entry, lesser Class) error {
	s.admission.refuse(lesser)
	return s.ownVolume(func(c *cacheFile, alive aliveFunc) error {
		return c.evict(alive, bytesToFree(u, e, 2*stepsInBudget), rankOf(lesser))
	})
}

// ownVolume runs work exclusively on the session's volume. It needs s.writing, and must follow endWriting.
func (s *session) ownVolume(work func(*cacheFile, aliveFunc) error) error {
	var alive aliveFunc
	if client := s.volume.alive.Load(); client != nil {
		if st, err := s.status(); err != nil {
			return err
		} else if st.Runs == s.volume.runNumber.Load() { // After a later run, the client's function may be stale.
			alive = *client
		}
	}
	return s.exclusively(func() error { return work(s.cacheFile, alive) })
}

// otherVolume runs work exclusively on a volume that this process has not opened, or returns errBusy. It warns of any
// damage that it finds.
func (d *Dir) otherVolume(id string, overBudget bool, work func(*cacheFile) error) error {
	counters := new(counterSet)
	err := d.maintain(id, counters, func(c *cacheFile) error {
		c.overBudget = overBudget
		// If the exclusive lock does not come, trying the shared one tells a writer from a process that is packing.
		if overBudget && c.lock(unix.LOCK_EX, time.Second) != nil && c.lock(unix.LOCK_SH, 0) != nil {
			return errPacking
		}
		return c.exclusively(func() error { return cmp.Or(work(c), c.discardIfForgotten()) })
	})
	if problems := strings.Join(counters.problems(), "; "); problems != "" {
		d.options.Warn(fmt.Sprintf("cache file %s: %s; dropped what was bad", d.dataPath(id), problems))
	}
	return err
}

// discardIfForgotten removes a volume that is empty and has long been unused.
func (c *cacheFile) discardIfForgotten() error {
	size, err := c.size()
	if err != nil || size > headerSize {
		return err
	}
	st, err := c.status()
	if err != nil || c.dir.options.now().Sub(st.LastUse).Hours() <= 24*unusedDays {
		return err
	}
	return c.dir.discard(c.id)
}

// finish commits, and reclaims dead space. It is the first half of Close.
func (s *session) finish() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.endWriting(); err != nil {
		return err
	}
	if s.volume.alive.Load() == nil && s.counters.total() == (Counters{}) {
		return nil
	}
	return ignoreBusy(s.ownVolume(func(c *cacheFile, alive aliveFunc) error { return c.reclaim(alive, minGainAtClose) }))
}

// fit shrinks the directory if it is over its limit, or would be with more bytes added. The largest volumes lose first.
// The limit must hold, so a volume that cannot be shrunk to it is removed, even under a running dump. An error is
// retried first. While the directory is within its limit, the only error that costs a volume is a lack of room.
func (d *Dir) fit(more int64) error {
	const shrinkRounds, retries = 3, 8
	deadline := time.Now().Add(defaultTimeout) // All waits for volumes that other processes are packing share it.
	for round, failures := 0, 0; ; {
		u, err := d.usage()
		overBudget := u.used > u.limit
		if err != nil || len(u.volumes) == 0 || !overBudget && (more == 0 || u.free() >= more) {
			return err
		}
		level := cutoffSize(u, more-u.freeForRecords())
		var id string
		for _, next := range slices.Backward(u.volumes) {
			if u.sizes[next] <= level {
				continue
			}
			if id, err = next, errNoRoom; round < shrinkRounds && level >= emptyVolume {
				err = d.otherVolume(id, overBudget, func(c *cacheFile) error { return c.shrink(u.sizes[id], level) })
			}
			if err != nil {
				break
			}
		}
		// A removal may free all that is needed, so the level is worked out again after each.
		switch {
		case id == "" || d.stalled() != nil:
			return d.stalled()
		case err == nil:
			round++
		case level < emptyVolume, overBudget && errors.Is(err, errBusy): // A dump that loses its volume says so itself.
			err = d.discard(id)
		case round < shrinkRounds && failures < retries && (!errors.Is(err, errPacking) || time.Now().Before(deadline)):
			time.Sleep(retryPause)
			err, failures = nil, failures+1
		case overBudget || round >= shrinkRounds || errors.Is(err, index.ErrFull):
			err, round, failures = d.discardBecause(id, fmt.Errorf("it had to shrink and could not: %s", withoutPath(err).Error())), 0, 0
		}
		if err != nil {
			return err
		}
	}
}

// cutoffSize returns the size to which the largest volumes must be cut in order to free excess bytes.
func cutoffSize(u usage, excess int64) (level int64) {
	var sum int64
	for i, id := range u.volumes {
		sum += u.sizes[id]
		if level = (sum - excess) / int64(i+1); i+1 < len(u.volumes) && level >= u.sizes[u.volumes[i+1]] {
			break
		}
	}
	return level
}
