package diskcache

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warmdump/warmdump/index"
)

// Volume is one run's handle on a volume's records. It is safe for concurrent
// use. After a fault, or Close, it holds nothing and stores nothing.
type Volume struct {
	dir       *Dir
	name      string
	counters  counterSet
	warning   sync.Once
	ending    sync.Mutex // held while a session fails or closes, so that Close outlasts it
	current   atomic.Pointer[session]
	alive     atomic.Pointer[func(object, version uint64) bool]
	confirm   atomic.Pointer[func(keys []Key, versions []uint64, keep []bool)]
	runNumber atomic.Int64 // of this run, in History.Runs

	reporting        sync.Mutex
	reportedRun      Run // what the status has been told so far
	reportedCounters Counters
}

// Volume opens a volume by its name, and makes its files if it has none.
func (d *Dir) Volume(name string) *Volume {
	v := &Volume{dir: d, name: name}
	v.counters.onDamage = func(what string) {
		v.warn(fmt.Sprintf("cache file %s: %s; reading from the source instead", v.Files()[0], what))
	}
	c, err := v.openFile()
	if errors.Is(err, errNoRoom) || errors.Is(err, errDiskFull) {
		if err = d.fit(emptyVolume); err == nil {
			c, err = v.openFile()
		}
	}
	if err != nil {
		v.giveUp(err)
		return v
	}
	v.current.Store(newSession(v, c))
	v.with(func(s *session) error {
		err := s.editStatus(func(st *status) {
			st.Runs++
			st.LastUse, st.PID = d.options.now(), os.Getpid()
			v.runNumber.Store(st.Runs)
		})
		if err != nil {
			return err
		}
		return ignoreBusy(s.exclusively(0, s.reconcile))
	})
	return v
}

func (v *Volume) openFile() (*cacheFile, error) {
	d := v.dir
	return try(&d.disk, stepOpen, func() (c *cacheFile, err error) {
		err = d.locked(func() error {
			c, err = d.openFile(VolumeID(v.name), os.O_RDWR, &v.counters)
			if errors.Is(err, errUnreadable) {
				v.counters.damage("set aside as " + errUnreadable.Error())
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			c, err = d.createFile(v.name, &v.counters)
			return err
		})
		return c, err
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

// fail ignores a session that has been replaced or closed under its caller.
func (v *Volume) fail(s *session, err error) {
	v.ending.Lock()
	defer v.ending.Unlock()
	if !v.current.CompareAndSwap(s, nil) {
		return
	}
	v.giveUp(err)
	s.stop()
	if errors.Is(err, index.ErrFull) {
		_ = v.dir.discard(s.id) // an index that cannot even lose entries would stay stuck
	}
	s.close()
}

func (v *Volume) giveUp(err error) {
	v.warn(fmt.Sprintf("%v; going on without it", v.dir.describe(err)))
}

func (v *Volume) warn(line string) { v.warning.Do(func() { v.dir.options.Warn(line) }) }

// Files returns the paths of the cache file and the index.
func (v *Volume) Files() []string {
	base := filepath.Join(v.dir.path, filePrefix+VolumeID(v.name))
	return []string{base + dataSuffix, base + indexSuffix}
}

// State returns the client's notes, or nil if they are absent or damaged.
func (v *Volume) State() []byte {
	state := new([]byte)
	if !v.with(func(s *session) error {
		return s.withHeader(func() (err error) {
			*state, err = stateSlot.read(s.data)
			return err
		})
	}) {
		return nil
	}
	return *state
}

// SetState replaces the client's notes, of at most 8 KiB. They become durable no
// later than any record that is stored after them.
func (v *Volume) SetState(state []byte) {
	state = bytes.Clone(state)
	v.with(func(s *session) error {
		return s.withHeader(func() error {
			if old, err := stateSlot.read(s.data); err != nil || bytes.Equal(old, state) {
				return err
			}
			return stateSlot.write(s.data, state)
		})
	})
}

// Reset drops every record and gives the space back; the state stays. Other
// handles on the volume go out of use, since what they store can no longer be trusted.
func (v *Volume) Reset() {
	s := v.current.Swap(nil)
	if s == nil {
		return
	}
	s.stop()
	defer s.close()
	fresh := new(*cacheFile)
	err := s.withHeader(func() error {
		slots := make([]byte, headerSize-stateSlot.from)
		if _, err := s.data.ReadAt(slots, stateSlot.from); err != nil {
			return err
		}
		c, err := v.dir.createFile(v.name, &v.counters)
		if err != nil {
			return err
		}
		if _, err := c.data.WriteAt(slots, stateSlot.from); err != nil {
			return errors.Join(err, c.data.Close())
		}
		*fresh = c
		return nil
	})
	if err != nil {
		v.giveUp(err)
		return
	}
	v.current.Store(newSession(v, *fresh))
}

// SetAlive says which versions are still wanted. The others are dropped when room
// is short and at Close, unless a later run has opened the volume, which knows better.
func (v *Volume) SetAlive(alive func(object, version uint64) bool) { v.alive.Store(&alive) }

// SetConfirm sets a function that is asked about new entries, in key order, before
// they are indexed. keep arrives all true. It is called from any goroutine, one
// call at a time, never after Close, and must not use the Volume.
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

// report leaves the last run's account alone if this one has never given any.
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
		st.AllRuns.add(oldRun, -1)
		st.AllRuns.add(newRun, 1)
		st.Counters.add(oldCounters, -1)
		st.Counters.add(newCounters, 1)
		st.LastUse = v.dir.options.now()
		if run != nil || newRun.Kind != "" {
			st.LastRun, st.LastCounters = newRun, newCounters
		}
		if run != nil || st.PID == os.Getpid() {
			st.PID = pid
		}
	})
}

// Close commits, drops dead versions, and packs the files if much of them is waste.
func (v *Volume) Close() {
	v.with(func(s *session) error { return cmp.Or(s.finish(), v.report(s, nil, 0)) })
	v.ending.Lock()
	defer v.ending.Unlock()
	if s := v.current.Swap(nil); s != nil {
		s.stop()
		s.close()
	}
}
