package diskcache

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// A commit begins in the background once a batch is this large or this old. If a batch reaches twice the size before
// the previous commit is done, Store waits.
const (
	batchEntries = 8 << 10
	batchBytes   = 32 << 20
	// Within these limits, the age is a tenth of the run's time so far. A kill loses no more than that.
	minBatchAge = 50 * time.Millisecond
	maxBatchAge = 3 * time.Second
)

// session is a Volume's work on one open cache file, until a Reset, a fault or Close. Its mutexes are taken in the order
// in which they appear.
type session struct {
	*cacheFile
	volume     *Volume
	began      time.Time
	afterStall bool // The client's earlier lookups may have missed entries that exist.
	bytesRead  atomic.Int64

	writing    sync.Mutex
	holdsLock  bool   // The session holds the cache file's flock, shared.
	region     extent // This part of the file is reserved and not yet written.
	admission  admission
	nextSearch time.Time // Until this time, the session makes room only by displacing its own records.

	committing sync.Mutex
	dirSynced  bool
	commitErr  error // The error is kept because a background commit has no caller to return it to.

	mu       sync.Mutex
	pending  batch
	inFlight map[Key]index.Change // These changes are being committed.
	timer    *time.Timer          // The timer is set while a commit is due.
	taken    sync.Cond            // It is signalled when pending is emptied.
	stopped  bool
}

// batch holds changes that have not been applied to the index yet.
type batch struct {
	changes map[Key]index.Change
	bytes   int64
	written extent // This part of the file must be synced before the changes are applied.
}

func (b *batch) holdsBatches(times int) bool {
	return len(b.changes) >= times*batchEntries || b.bytes >= int64(times)*batchBytes
}

func newSession(v *Volume, c *cacheFile, afterStall bool) *session {
	s := &session{cacheFile: c, volume: v, began: time.Now(), afterStall: afterStall}
	s.taken.L = &s.mu
	return s
}

// queue adds changes to the batch, along with the part of the file written for them.
func (s *session) queue(changes []index.Change, written extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || len(changes) == 0 {
		return
	}
	if s.pending.changes == nil {
		s.pending.changes = map[Key]index.Change{}
	}
	wasDue := s.pending.holdsBatches(1)
	for _, change := range changes {
		if earlier, ok := s.pending.changes[change.Key]; ok {
			change = combine(earlier, change)
		}
		s.pending.changes[change.Key] = change
	}
	if b := &s.pending; written.size() > 0 {
		earlier := cmp.Or(b.written, written)
		b.written = extent{min(earlier.from, written.from), max(earlier.to, written.to)}
		b.bytes += written.size()
	}
	if s.timer == nil {
		s.timer = time.AfterFunc(min(max(time.Since(s.began)/10, minBatchAge), maxBatchAge), func() {
			if err := s.commit(); err != nil {
				s.volume.fail(s, err)
			}
		})
	}
	if !wasDue && s.pending.holdsBatches(1) && s.timer.Stop() {
		s.timer.Reset(0)
	}
}

// combine returns one change that has the effect of two changes to the same key.
func combine(earlier, later index.Change) index.Change {
	switch {
	case later.Op == index.Put, later.Op == index.Remove:
		return later
	case earlier.Op == index.Put:
		if earlier.Entry = later.On(earlier.Entry); earlier.Length == 0 {
			return index.Change{Entry: later.Entry, Op: index.Remove}
		}
		return earlier
	case earlier.Op == index.Remove, earlier.Op == index.Drop, later.Op == index.Touch:
		return earlier
	}
	return later
}

// lookup returns entries as they will be once everything is committed.
func (s *session) lookup(keys []Key, into []Entry) error {
	// The batches are read before the index, so that a concurrent commit cannot hide a change from both.
	var edits []index.Change
	var places []int
	s.mu.Lock()
	for _, changes := range []map[Key]index.Change{s.inFlight, s.pending.changes} {
		for i := 0; i < len(keys) && len(changes) > 0; i++ {
			if change, ok := changes[keys[i]]; ok {
				edits, places = append(edits, change), append(places, i)
			}
		}
	}
	s.mu.Unlock()
	if err := s.index.Lookup(keys, into); err != nil {
		return err
	}
	for n, i := range places {
		into[i] = edits[n].On(into[i])
	}
	return nil
}

// Commit indexes what has been stored, and frees unused reserved space. Commits also happen in the background.
func (v *Volume) Commit() {
	v.with(func(s *session) error {
		s.writing.Lock()
		defer s.writing.Unlock()
		return s.endWriting()
	})
}

// throttle blocks the caller while commits have fallen behind.
func (s *session) throttle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.pending.holdsBatches(2) {
		s.taken.Wait()
	}
}

func (s *session) commit() error {
	s.committing.Lock()
	defer s.committing.Unlock()
	if b := s.takeBatch(); len(b.changes) > 0 && s.commitErr == nil {
		s.commitErr = s.commitBatch(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight = nil
	return s.commitErr
}

// commitBatch syncs the batch's records, and then indexes them.
func (s *session) commitBatch(b batch) error {
	changes := slices.AppendSeq(make([]index.Change, 0, len(b.changes)), maps.Values(b.changes))
	slices.SortFunc(changes, func(a, b index.Change) int { return a.Compare(b.Key) })
	s.confirm(changes)
	if b.bytes > 0 {
		if err := s.sync(b.written); err != nil {
			return err
		}
	}
	if !s.dirSynced {
		s.dirSynced = true
		if err := s.dir.do(stepSync, s.dir.root.Sync); err != nil {
			return err
		}
	}
	err := s.index.Apply(changes)
	if errors.Is(err, index.ErrFull) {
		s.admission.refuse(Metadata)
		return nil // The records become dead space.
	}
	return err
}

func (s *session) takeBatch() batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	b := s.pending
	s.pending, s.inFlight, s.timer = batch{}, b.changes, nil
	s.taken.Broadcast()
	return b
}

// confirm asks the client about new entries, and turns those that it rejects into removals.
func (s *session) confirm(changes []index.Change) {
	confirm := s.volume.confirm.Load()
	if confirm == nil || *confirm == nil {
		return
	}
	var asked []*index.Change
	var keys []Key
	var versions []uint64
	for i := range changes {
		if c := &changes[i]; c.Op == index.Put || c.Op == index.Restamp {
			asked, keys, versions = append(asked, c), append(keys, c.Key), append(versions, c.Version)
		}
	}
	if len(asked) == 0 {
		return
	}
	keep := slices.Repeat([]bool{true}, len(asked))
	(*confirm)(keys, versions, keep)
	for i, c := range asked {
		if !keep[i] {
			c.Op = index.Remove
		}
	}
}

// endWriting commits, and releases the region and the flock. It needs s.writing.
func (s *session) endWriting() error {
	if err := s.commit(); err != nil || !s.holdsLock {
		return err
	}
	unused := s.region
	s.region, s.holdsLock = extent{}, false
	return cmp.Or(s.dir.doLocked(stepCut, func() error {
		if size, err := linkedSize(s.data); err != nil || size != unused.to {
			return err
		}
		return s.data.Truncate(unused.from)
	}), s.lock(unix.LOCK_UN, 0))
}

// stop discards the pending changes, and waits for any commit that is under way.
func (s *session) stop() {
	s.mu.Lock()
	s.stopped, s.pending = true, batch{}
	s.mu.Unlock()
	_ = s.commit() // The batch is empty, so this only waits.
}
