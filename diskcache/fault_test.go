package diskcache

import (
	"bytes"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// eventful opens, resets, fills, evicts, packs and closes, so as to take every kind of step.
func takeEveryStep(r *rig, pieces []piece) (opened bool) {
	d, err := OpenDir(r.path, r.options)
	if err != nil {
		return false
	}
	defer d.Close()
	v := d.Volume("b")
	defer v.Close()
	v.Reset()
	v.SetState(append(v.State(), 1))
	v.SetAlive(aliveIn(pieces[len(pieces)/2:]))
	pass(r, v, pieces)
	v.Report(Run{Kind: "test"})
	pass(r, v, pieces)
	return true
}

var everyStep = []step{
	stepOpen, stepRead, stepWrite, stepSync, stepHeader, stepList, stepLock,
	stepGrow, stepCut, stepIndexRead, stepIndexCommit, stepClose,
}

func TestFailingDisk(t *testing.T) {
	pieces := files(1, 40, 1, 16*KiB, Large)
	for trial := range testenv.Scale(2*len(everyStep), 1000) {
		random := seeded(trial)
		r := newRig(t, MiB)
		r.run("a", pieces)
		failing, cause := everyStep[trial%len(everyStep)], []error{syscall.ENOSPC, syscall.EROFS, syscall.EIO}[random.IntN(3)]
		var countdown atomic.Int64
		countdown.Store(int64(random.IntN(1 + trial/len(everyStep)*4%40)))
		r.options.before = func(s step) error {
			if s == failing && countdown.Add(-1) < 0 {
				return cause
			}
			return nil
		}
		opened := takeEveryStep(r, pieces)
		lines := r.warnings()
		if first := trial < len(everyStep); len(lines) > 1 || first && opened && len(lines) == 0 && failing != stepClose {
			t.Errorf("%v at %q: warnings %q", cause, failing, lines)
		}
		r.options.before = nil
		r.run("b", pieces[:10])
		r.wantHits("b", pieces[:10], size(pieces[:10]))
		r.wantWarnings(0)
		if r.wantSound(); t.Failed() {
			t.Fatalf("in trial %d", trial)
		}
	}
}

// A short patience may also run out on a slow host, which ends in the same way.
const shortTimeout = 200 * time.Millisecond

func TestStalledDiskIsAbandoned(t *testing.T) {
	pieces := files(1, 40, 1, 16*KiB, Large)
	var trials sync.WaitGroup
	release := make(chan struct{})
	for _, stalling := range everyStep {
		r := newRig(t, MiB)
		r.run("a", pieces)
		r.options.timeout = shortTimeout
		r.options.before = func(s step) error {
			if s == stalling {
				<-release
				return syscall.EIO
			}
			return nil
		}
		trials.Go(func() {
			opened := takeEveryStep(r, pieces)
			if lines := r.warnings(); opened && len(lines) != 1 {
				t.Errorf("stalled at %q: warnings %q", stalling, lines)
			}
		})
	}
	trials.Wait()
	close(release)
	awaitAbandonedCalls(t)
}

// settle waits for abandoned calls, since one that was merely slow may yet make a file.
func awaitAbandonedCalls(t *testing.T) {
	stacks := make([]byte, 4*MiB)
	for deadline := time.Now().Add(2 * time.Minute); bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("diskcache.try[")); {
		if time.Sleep(time.Millisecond); time.Now().After(deadline) {
			t.Fatal("an abandoned call never ended")
		}
	}
}

func TestAbandonedReadLeavesTheCallersBufferAlone(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 1, 1, KiB, Small)
	r.run("a", pieces)
	release := make(chan struct{})
	r.options.before = func(s step) error {
		if s == stepRead {
			<-release
		}
		return nil
	}
	d := r.open()
	v := d.Volume("a")
	reads := []Read{{Entry: lookup(v, pieces)[0], Into: make([]byte, KiB)}}
	d.timeout = shortTimeout
	v.Read(reads)
	close(release)
	awaitAbandonedCalls(t)
	if reads[0].OK || slices.Max(reads[0].Into) != 0 {
		t.Error("the read went on after it returned")
	}
	r.wantWarnings(1)
}

func TestLockHeldForEver(t *testing.T) {
	pieces := files(1, 20, 1, KiB, Small)
	for _, suffix := range []string{"", dataSuffix, indexSuffix} {
		r := newRig(t, 0)
		r.run("a", pieces[:10])
		path := r.path
		if suffix != "" {
			path = r.file("a", suffix)
		}
		holder, err := os.Open(path)
		r.check(err)
		r.check(flock(holder, unix.LOCK_EX, time.Minute))
		patient := r.options
		r.options.timeout = shortTimeout
		if d, err := OpenDir(r.path, r.options); err == nil {
			v := d.Volume("a")
			pass(t, v, pieces)
			v.Close()
			d.Close()
			if lines := r.warnings(); len(lines) != 1 || suffix == "" {
				t.Errorf("with %s locked: warnings %q", path, lines)
			}
		}
		r.check(holder.Close())
		awaitAbandonedCalls(t)
		r.options = patient
		r.wantHits("a", pieces, 10*KiB)
	}
}
