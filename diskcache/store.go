package diskcache

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

const (
	minRegion = 64 << 10
	maxRegion = 8 << 20
	// After a class is refused, the session does not look for room for it again for this long.
	refusalPeriod = time.Minute
)

// Item is a piece to be stored.
type Item struct {
	Key            Key
	Version, Stamp uint64
	Class          Class
	Data           []byte // Data holds at most MaxItem bytes.
	Old            Entry  // Old is what Lookup returned for Key. Store may update it.
}

// Store writes items end to end, and does not use their Data after it returns. If the cache already has an item's bytes,
// only its Stamp and Class are updated. If an item is refused for lack of room, the entry that it would have replaced is
// removed.
func (v *Volume) Store(items []Item) {
	if !v.with(func(s *session) error { return s.store(items) }) && slices.ContainsFunc(items, Item.contradictsOld) {
		v.turnOff() // The wrong record may not have been revoked, so it must not be served after a stall.
	}
}

// contradictsOld reports whether the old record has the item's version but other bytes.
func (i Item) contradictsOld() bool {
	return i.Old.Length != 0 && i.Old.Version == i.Version && !sumMatches(i.Data, i.Old.Sum)
}

func (s *session) store(items []Item) error {
	if err := s.refreshOld(items); err != nil {
		return err
	}
	var (
		buffer  = buffers.Get().(*[bufferSize]byte)
		records = buffer[:0]
		entries []Entry // There is one entry for each record in the buffer.
		changes []index.Change
		today   = s.dir.today()
	)
	flush := func() error {
		s.queue(changes, extent{})
		err := s.append(records, entries)
		records, entries, changes = records[:0], entries[:0], changes[:0]
		return err
	}
	for _, item := range items {
		old := item.Old
		e := Entry{Key: item.Key, Version: item.Version, Stamp: item.Stamp, Length: uint32(len(item.Data)), Used: today, Class: item.Class}
		admitted := len(item.Data) > 0 && len(item.Data) <= MaxItem && s.admission.admits(item.Class)
		if admitted || old.Length != 0 {
			e.Sum = xxh3.Hash(item.Data)
		}
		if old.Length != 0 && sameBytes(old, e) {
			if old.Stamp != e.Stamp || old.Class != e.Class || daysSince(old.Used, today) >= touchDays {
				changes = append(changes, index.Change{Entry: e, Op: index.Restamp})
			}
			continue
		}
		if old.Length != 0 {
			s.counters.add(Counters{Obsolete: 1, ObsoleteBytes: int64(old.Length)})
			changes = append(changes, index.Change{Entry: old, Op: index.Remove})
			if old.Version == e.Version {
				if err := s.revoke(old); err != nil {
					return err
				}
			}
		}
		if !admitted {
			s.counters.add(Counters{Refused: 1, RefusedBytes: int64(len(item.Data))})
			continue
		}
		if len(records)+recordSpace(item.Data) > bufferSize {
			if err := flush(); err != nil {
				return err
			}
		}
		records = appendRecord(records, &e, item.Data)
		entries = append(entries, e)
	}
	if err := flush(); err != nil {
		return err
	}
	buffers.Put(buffer)
	s.throttle()
	return nil
}

// refreshOld repeats the items' lookups, since their entries may have been dropped or moved, or hidden by a stall.
func (s *session) refreshOld(items []Item) error {
	if !s.afterStall && !slices.ContainsFunc(items, func(i Item) bool { return i.Old.Length != 0 }) {
		return nil
	}
	keys, found := make([]Key, len(items)), make([]Entry, len(items))
	for i := range items {
		keys[i] = items[i].Key
	}
	if err := s.lookup(keys, found); err != nil {
		return err
	}
	for i, e := range found {
		// A record is out of the index while another process moves it. A wrong one must be revoked all the same.
		if e.Length != 0 || !items[i].contradictsOld() {
			items[i].Old = e
		}
	}
	return nil
}

// revoke wipes the header of a record whose version is current and whose bytes have proved wrong. Dropping its entry
// is not enough, since a kill or an older index would bring that back.
func (s *session) revoke(old Entry) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	for _, wait := range []time.Duration{0, s.dir.timeout / 2} {
		if err := ignoreBusy(s.beginWriting(wait)); err != nil {
			return err
		}
		wiped, err := s.wipeHeader(old, s.lookup)
		// Without the flock, another process may be moving records. It takes a record out of the index before it
		// reads it, so the wipe was in time if the entry is still there afterwards. A late wipe may fail, or damage
		// a record that has taken the place, which costs a miss.
		now := []Entry{{}}
		if err == nil && !s.holdsLock {
			s.index.Forget()
			err = s.lookup([]Key{old.Key}, now)
		}
		if s.holdsLock || err == nil && wiped.size() > 0 && now[0].Offset == wiped.from {
			s.queue([]index.Change{{Entry: old, Op: index.Remove}}, wiped)
			return err
		}
	}
	return s.volume.discard(errors.New("it held a wrong record that another process was moving"))
}

// wipeHeader zeroes the header of an entry's record, wherever that lies by now, and returns its extent. Unless the caller
// holds the cache file's flock, the record may move meanwhile.
func (c *cacheFile) wipeHeader(e Entry, lookup lookupFunc) (extent, error) {
	now := []Entry{{}}
	if err := lookup([]Key{e.Key}, now); err != nil || !sameBytes(now[0], e) {
		return extent{}, err
	}
	e = now[0]
	header, err := c.readAt(make([]byte, recordHeader), e.Offset, true)
	if err == nil && hasHeader(header, e) {
		clear(header)
		err = c.writeAt(header, e.Offset)
	}
	return extent{e.Offset, e.Offset + recordHeader}, err
}

// beginWriting takes the cache file's flock, shared, or returns errBusy after wait. It needs s.writing.
func (s *session) beginWriting(wait time.Duration) (err error) {
	if !s.holdsLock {
		err = s.lock(unix.LOCK_SH, wait)
		s.holdsLock = err == nil
	}
	return err
}

// append writes the records that there is room for, and queues their entries.
func (s *session) append(records []byte, entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	for len(entries) > 0 {
		first := entries[0]
		if s.admission.admits(first.Class) && s.region.size() < int64(first.Size) {
			if err := s.findRoom(first); err != nil {
				return err
			}
		}
		var puts []index.Change
		var plainBytes int64
		written := extent{s.region.from, s.region.from}
		for _, e := range entries {
			if e.Offset = written.to; e.End() > s.region.to || !s.admission.admits(e.Class) {
				break
			}
			puts, written.to = append(puts, index.Change{Entry: e}), e.End()
			plainBytes += int64(e.Length)
		}
		if len(puts) == 0 {
			s.counters.add(Counters{Refused: 1, RefusedBytes: int64(first.Length)})
			records, entries = records[first.Size:], entries[1:]
			continue
		}
		if err := s.writeAt(records[:written.size()], written.from); err != nil {
			return err
		}
		s.region.from = written.to
		s.queue(puts, written)
		s.counters.add(Counters{Stored: int64(len(puts)), StoredBytes: plainBytes})
		records, entries = records[written.size():], entries[len(puts):]
	}
	return nil
}

// reserve makes the region at least need bytes long, or returns why there is no room. It needs s.writing.
func (s *session) reserve(need int64) error {
	if err := s.beginWriting(s.dir.timeout / 2); err != nil {
		return err
	}
	s.mu.Lock()
	unindexed := int64(len(s.pending.changes) + len(s.inFlight))
	s.mu.Unlock()
	region := s.region
	added, err := try(&s.dir.disk, stepGrow, func() (extent, error) {
		return s.dir.grow(s.data, func(u usage, size int64) (int64, error) {
			if size < max(region.to, headerSize) {
				return 0, errTruncated
			}
			least := need
			if size == region.to {
				least -= region.size()
			}
			free := u.freeForRecords() - unindexed*index.EntryBytes
			if free < least {
				return 0, u.shortage()
			}
			return min(max(least, min(max(u.limit/64, minRegion), maxRegion)), free), nil
		})
	})
	if err != nil {
		return err
	}
	if added.from == region.to {
		added.from = region.from
	}
	s.region = added
	return nil
}

// admission holds the time until which each class is refused, so that refusing an item needs no I/O.
type admission [index.Classes]atomic.Pointer[time.Time]

// refuse starts refusing a class, and all less valuable ones.
func (a *admission) refuse(class Class) {
	for ; class < index.Classes; class++ {
		a[class].Store(new(time.Now().Add(refusalPeriod)))
	}
}

func (a *admission) admits(class Class) bool {
	until := a[class].Load()
	return until == nil || time.Now().After(*until)
}
