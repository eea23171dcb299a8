package diskcache

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/index"
)

// A volume stays out of use for a pause after a stall. The pause is measured in timeouts, and doubles when stalls recur.
const firstPause, longestPause = 4, 128

// Volume is one run's handle on a volume's records. It is safe for concurrent use. While it is out of use, which is
// after a fault or Close, it finds nothing and stores nothing. It comes back into use only after a stall.
type Volume struct {
	dir       *Dir
	name      string
	counters  counterSet
	warning   sync.Once
	current   atomic.Pointer[session] // It is nil while the volume is out of use.
	alive     atomic.Pointer[func(object, version uint64) bool]
	confirm   atomic.Pointer[func(keys []Key, versions []uint64, keep []bool)]
	runNumber atomic.Int64 // This is the value that this run gave History.Runs.

	stateMu sync.Mutex // It orders State, SetState and Reset with the end of a stall, and is taken before ending.
	off     bool       // The volume must never come back into use.

	ending sync.Mutex // It is held while a session fails or closes, so that Close waits for that.
	pause  time.Duration

	reporting        sync.Mutex
	reportedRun      Run // The totals in the status already include reportedRun and reportedCounters.
	reportedCounters Counters
}

// Volume opens a volume by its name, and makes its files if it has none.
func (d *Dir) Volume(name string) *Volume {
	v := &Volume{dir: d, name: name}
	v.counters.onDamage = func(what string) {
		v.warn(fmt.Sprintf("cache file %s: %s; reading from the source instead", d.dataPath(VolumeID(name)), what))
	}
	c, err := v.openFile()
	if isShortage(err) {
		if err = d.fit(emptyVolume); err == nil {
			c, err = v.openFile()
		}
	}
	if err != nil {
		v.giveUp(err)
		return v
	}
	v.current.Store(newSession(v, c, false))
	v.with(func(s *session) error {
		err := s.editStatus(func(st *status) {
			st.Runs++
			st.LastUse, st.PID = d.options.now(), os.Getpid()
			v.runNumber.Store(st.Runs)
		})
		if err != nil {
			return err
		}
		return ignoreBusy(s.exclusively(s.reconcile))
	})
	return v
}

func (v *Volume) openFile() (*cacheFile, error) {
	return tryLocked(&v.dir.disk, stepOpen, func() (*cacheFile, error) {
		c, err := v.dir.openFile(VolumeID(v.name), os.O_RDWR, &v.counters)
		if errors.Is(err, errUnreadable) {
			v.counters.damage("set aside as " + errUnreadable.Error())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return c, err
		}
		return v.dir.createFile(v.name, nil, &v.counters)
	})
}

func ignoreBusy(err error) error {
	if errors.Is(err, errBusy) {
		return nil
	}
	return err
}

// with runs work unless the volume is out of use, and puts it out of use if work fails.
func (v *Volume) with(work func(*session) error) bool {
	s := v.current.Load()
	if s == nil {
		return false
	}
	err := work(s)
	if err != nil {
		v.fail(s, err)
	}
	return err == nil
}

// fail ends a session after an error. It ignores a session that has been replaced or closed meanwhile.
func (v *Volume) fail(s *session, err error) {
	v.ending.Lock()
	defer v.ending.Unlock()
	if !v.current.CompareAndSwap(s, nil) {
		return
	}
	s.stop()
	if errors.Is(err, index.ErrFull) && errors.Is(err, errNoRoom) {
		// The budget leaves the index no room even to drop entries, so the volume could never change again.
		err = v.discard(err)
	}
	v.giveUp(err)
	s.close()
	if errors.Is(err, errStalled) || errors.Is(err, errLocked) {
		if time.Since(s.began) > longestPause*v.dir.timeout {
			v.pause = 0
		}
		v.pause = min(max(2*v.pause, firstPause*v.dir.timeout), longestPause*v.dir.timeout)
		go v.resume(s.cacheFile, v.pause)
	}
}

// resume puts the directory back into use after a stall, and the volume too if that is safe. It first waits for the
// pause and for all abandoned work, and then tests the disk through a Dir of its own, so that no caller waits on a disk
// that is still stalled. It gives up when the directory is closed.
func (v *Volume) resume(lost *cacheFile, pause time.Duration) {
	for probe := v.dir; ; pause = v.dir.timeout {
		select {
		case <-v.dir.closed:
			return
		case <-time.After(pause):
		}
		stall := v.dir.failure.Load()
		if v.dir.hasAbandonedWork() || probe.hasAbandonedWork() {
			continue
		}
		probe = newDir(v.dir.path, v.dir.options)
		probe.root = v.dir.root
		c, err := probe.openAndTest(lost.id, &v.counters)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errUnreadable) {
			continue
		}
		v.dir.failure.CompareAndSwap(stall, nil)
		if err == nil && !v.adopt(c, lost) {
			c.close()
		}
		return
	}
}

// adopt starts a session on a reopened file, provided that it has the epoch and the state of the file that was lost.
func (v *Volume) adopt(c, lost *cacheFile) bool {
	v.stateMu.Lock()
	defer v.stateMu.Unlock()
	if v.off || c.epoch != lost.epoch || !bytes.Equal(c.state, lost.state) {
		return false
	}
	c.dir = v.dir
	v.current.Store(newSession(v, c, true))
	return true
}

// turnOff takes the volume out of use for good.
func (v *Volume) turnOff() {
	v.stateMu.Lock()
	defer v.stateMu.Unlock()
	v.ending.Lock()
	defer v.ending.Unlock()
	v.off = true
	if s := v.current.Swap(nil); s != nil {
		s.stop()
		s.close()
	}
}

// discard removes the volume's own files, and returns the error that ends the session. The user is always told of a
// removal, and that line replaces the volume's warning.
func (v *Volume) discard(cause error) error {
	if err := v.dir.discardBecause(VolumeID(v.name), cause); err != nil {
		return err
	}
	v.warning.Do(func() {})
	return errGone
}

func (v *Volume) giveUp(err error) {
	v.warn(fmt.Sprintf("%v; going on without it", v.dir.describe(err)))
}

func (v *Volume) warn(line string) { v.warning.Do(func() { v.dir.options.Warn(line) }) }

// withState runs work that reads or changes the state. If the work is not done, the client and the file may disagree on
// which state the records belong to, so the volume never comes back into use.
func (v *Volume) withState(work func(*session) error) {
	v.stateMu.Lock()
	defer v.stateMu.Unlock()
	if !v.with(work) {
		v.off = true
	}
}

// State returns what the client last gave SetState, in any run, or nil if that is absent or damaged.
func (v *Volume) State() (state []byte) {
	v.withState(func(s *session) (err error) {
		state, err = tryLocked(&v.dir.disk, stepHeader, func() ([]byte, error) { return s.readSlot(stateSlot) })
		s.state = bytes.Clone(state)
		return err
	})
	return state
}

// SetState saves at most 8 KiB for the client. They become durable no later than any record that is stored afterwards.
func (v *Volume) SetState(state []byte) {
	state = bytes.Clone(state)
	v.withState(func(s *session) error {
		s.state = state
		return v.dir.doLocked(stepHeader, func() error {
			if old, err := s.readSlot(stateSlot); err != nil || bytes.Equal(old, state) {
				return err
			}
			return stateSlot.write(s.data, state)
		})
	})
}

// Reset drops every record and frees the space, but keeps the state. Other handles on the volume go out of use, since
// what they store can no longer be trusted.
func (v *Volume) Reset() {
	v.stateMu.Lock()
	defer v.stateMu.Unlock()
	s := v.current.Swap(nil)
	if s == nil {
		v.off = true
		return
	}
	s.stop()
	defer s.close()
	c, err := tryLocked(&v.dir.disk, stepHeader, func() (*cacheFile, error) {
		slots := make([]byte, headerSize-stateSlot.from)
		_, err := s.data.ReadAt(slots, stateSlot.from)
		if err := cmp.Or(s.checkLength(headerSize), err); err != nil {
			return nil, err
		}
		return v.dir.createFile(v.name, slots, &v.counters)
	})
	if err != nil {
		v.giveUp(err)
		return
	}
	c.state = s.state
	v.current.Store(newSession(v, c, false))
}

// SetAlive says which versions are still needed. The others are dropped when room is short and at Close, unless a later
// run has opened the volume, since that run's versions are newer.
func (v *Volume) SetAlive(alive func(object, version uint64) bool) { v.alive.Store(&alive) }

// SetConfirm sets a function that is asked about new entries, in key order, before they are indexed. All of keep starts
// out true, and the function clears the elements that it rejects. It is called from any goroutine, one call at a time and
// never after Close, and must not use the Volume.
func (v *Volume) SetConfirm(confirm func(keys []Key, versions []uint64, keep []bool)) {
	v.confirm.Store(&confirm)
}

// Counters returns what this handle has done.
func (v *Volume) Counters() Counters { return v.counters.total() }

// Report publishes the run's counters so far.
func (v *Volume) Report(run Run) {
	run.Missed, run.Notes = maps.Clone(run.Missed), slices.Clone(run.Notes)
	v.with(func(s *session) error { return v.report(s, &run, os.Getpid()) })
}

// report adds the new counts to the status. It keeps the previous run's counters if this run has never reported any.
func (v *Volume) report(s *session, run *Run, pid int) error {
	v.reporting.Lock()
	defer v.reporting.Unlock()
	oldRun, oldCounters := v.reportedRun, v.reportedCounters
	if run != nil {
		v.reportedRun = *run
	}
	v.reportedCounters = v.Counters()
	newRun, newCounters := v.reportedRun, v.reportedCounters
	return s.editStatus(func(st *status) {
		addCounts(&st.AllRuns, oldRun, -1)
		addCounts(&st.AllRuns, newRun, 1)
		addCounts(&st.Counters, oldCounters, -1)
		addCounts(&st.Counters, newCounters, 1)
		st.LastUse = v.dir.options.now()
		if run != nil || newRun.Kind != "" {
			st.LastRun, st.LastCounters = newRun, newCounters
		}
		if run != nil || st.PID == os.Getpid() {
			st.PID = pid
		}
	})
}

// Close commits, drops dead versions, and packs the files if they hold much dead space.
func (v *Volume) Close() {
	v.with(func(s *session) error { return cmp.Or(s.finish(), v.report(s, nil, 0)) })
	v.turnOff()
}
