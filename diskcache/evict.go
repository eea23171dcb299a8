package diskcache

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// A nightly dump is a loop, and evicting by recency gets no hits from a loop that
// is larger than the cache. So live records make way only for something better.
// Room is sought a step at a time, in this order:
//
//  1. dead space, in any volume;
//  2. records that have long been unused, in any volume;
//  3. records of a volume that is much larger than ours;
//  4. our own records of a class that is worth less.
//
// Failing those, the class is refused.
const (
	stepsInBudget = 16
	// Packing for dead space alone must gain this part of the file: under pressure, and at Close.
	minGainUnderPressure = 32
	minGainAtClose       = 4
)

// findRoom gives the region room for a record, or shuts the gate on its class.
// It needs s.writing.
func (s *session) findRoom(e Entry) error {
	err := s.reserve(int64(e.Size))
	var failed error
	after := func(free func(usage, Entry) error) {
		if isShortage(err) && failed == nil {
			if failed = s.makeRoom(free, e); failed == nil {
				err = s.reserve(int64(e.Size))
			}
		}
	}
	after(func(usage, Entry) error { return nil }) // a commit frees what was held back for the index
	if time.Now().After(s.nextSearch) {
		after(s.freeDead)
		after(s.freeUnused)
		after(s.freeShare)
		if isShortage(err) { // those scan every index, and will not do better at once
			s.nextSearch = time.Now().Add(refusalPeriod)
		}
	}
	if errors.Is(err, errDiskFull) { // even if lesser records make way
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

// wanted is how much to free: a whole step, so as not to be back at once.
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

// eachVolume runs work on our volume and then the others, until there is room.
func (s *session) eachVolume(u usage, e Entry, work func(*cacheFile, aliveFunc) error) error {
	if err := ignoreBusy(s.ownVolume(work)); err != nil {
		return err
	}
	for _, other := range u.volumes {
		if now, err := s.dir.usage(); err != nil || now.freeForRecords() >= int64(e.Size) {
			return err
		}
		if other.id == s.id {
			continue
		}
		if err := ignoreBusy(s.dir.otherVolume(other.id, false, func(c *cacheFile) error { return work(c, nil) })); err != nil {
			return err
		}
	}
	return nil
}

// freeShare evens out two volumes. Stopping well short of equal keeps them from
// taking the same space from each other every night.
func (s *session) freeShare(u usage, e Entry) error {
	for _, other := range u.volumes {
		lead := other.bytes - u.of(s.id)
		if lead < max(u.limit/stepsInBudget, 2*int64(e.Size)) {
			break
		}
		err := s.dir.otherVolume(other.id, false, func(c *cacheFile) error {
			return c.evict(nil, min(bytesToFree(u, e, stepsInBudget), lead/2), rankOf(Metadata))
		})
		if !errors.Is(err, errBusy) {
			return err
		}
	}
	return nil
}

// displace shuts the gate on the class that it evicts, which would otherwise take the room back.
func (s *session) displace(u usage, e Entry, lesser Class) error {
	s.admission.refuse(lesser)
	return s.ownVolume(func(c *cacheFile, alive aliveFunc) error {
		return c.evict(alive, bytesToFree(u, e, 2*stepsInBudget), rankOf(lesser))
	})
}

// ownVolume runs work alone on our volume. It needs s.writing, and a rest before.
func (s *session) ownVolume(work func(*cacheFile, aliveFunc) error) error {
	alive, err := s.aliveFunc()
	if err != nil {
		return err
	}
	return s.exclusively(0, func() error { return work(s.cacheFile, alive) })
}

// aliveFunc returns nil if the client's idea of what is alive may be out of date.
func (s *session) aliveFunc() (aliveFunc, error) {
	alive := s.volume.alive.Load()
	if alive == nil {
		return nil, nil
	}
	if st, err := s.status(); err != nil || st.Runs != s.volume.runNumber.Load() {
		return nil, err
	}
	return *alive, nil
}

// otherVolume runs work alone on a volume that is not ours, or gives errBusy. It
// removes one that is broken, or that is empty and has long been unused.
func (d *Dir) otherVolume(id string, overBudget bool, work func(*cacheFile) error) error {
	err := d.visit(id, os.O_RDWR, new(counterSet), func(c *cacheFile) error {
		c.overBudget = overBudget
		wait := time.Second // for another process that is doing the same
		if !overBudget {
			wait = 0
		}
		return c.exclusively(wait, func() error {
			if err := work(c); err != nil {
				return err
			}
			return c.checkWanted()
		})
	})
	if err == nil || errors.Is(err, errBusy) {
		return err
	}
	if errors.Is(err, errGone) {
		return nil
	}
	return d.discard(id)
}

// checkWanted returns an error for a volume that is empty and has long been unused.
func (c *cacheFile) checkWanted() error {
	size, err := c.size()
	if err != nil || size > headerSize {
		return err
	}
	st, err := c.status()
	if err == nil && c.dir.options.now().Sub(st.LastUse).Hours() > 24*unusedDays {
		return fs.ErrNotExist
	}
	return err
}

// finish is the work of Close.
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

// fit cuts the directory down if it is over its limit, or would be with so many more
// bytes. The largest volumes lose first. One that cannot be cut down is removed, even
// under a running dump.
func (d *Dir) fit(more int64) error {
	const gentleRounds = 3
	for round := 0; round < 2*gentleRounds; round++ {
		u, err := d.usage()
		if err != nil || len(u.volumes) == 0 || u.used <= u.limit && (more == 0 || u.free() >= more) {
			return err
		}
		level := cutoffSize(u.volumes, more-u.freeForRecords())
		for _, v := range slices.Backward(u.volumes) {
			if v.bytes <= level {
				continue
			}
			err := errBusy
			if round < gentleRounds && level >= emptyVolume {
				err = d.otherVolume(v.id, u.used > u.limit, func(c *cacheFile) error { return c.shrink(v.bytes, level) })
			}
			if errors.Is(err, errBusy) {
				// Its space may be all that is needed, so the level is worked out anew.
				if err := d.discard(v.id); err != nil {
					return err
				}
				round = min(round, 2*gentleRounds-2) - 1
				break
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// waterLevel returns the size to which the volumes, largest first, must be cut to free so much.
func cutoffSize(volumes []volumeUsage, excess int64) (level int64) {
	var sum int64
	for i, v := range volumes {
		sum += v.bytes
		if level = (sum - excess) / int64(i+1); i+1 < len(volumes) && level >= volumes[i+1].bytes {
			break
		}
	}
	return level
}
