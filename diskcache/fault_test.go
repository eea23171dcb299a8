package diskcache

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// takeEveryStep opens, resets, fills, evicts, packs and closes a volume, so that every kind of step is taken.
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
		r, _ := warmRig(t, MiB, pieces)
		failing, cause := everyStep[trial%len(everyStep)], []error{syscall.ENOSPC, syscall.EROFS, syscall.EIO}[random.IntN(3)]
		var countdown atomic.Int64
		countdown.Store(int64(random.IntN(1 + trial/len(everyStep)*4%40)))
		r.options.before = onSteps(func() error {
			if countdown.Add(-1) < 0 {
				return cause
			}
			return nil
		}, failing)
		opened := takeEveryStep(r, pieces)
		lines := r.warnings()
		if first := trial < len(everyStep); len(lines) > 1 || first && opened && len(lines) == 0 && failing != stepClose {
			t.Errorf("%v at %q: warnings %q", cause, failing, lines)
		}
		r.options.before = nil
		r.wantHealed("b", pieces[:10])
		r.wantWarnings()
		if r.wantIntact(); t.Failed() {
			t.Fatalf("in trial %d", trial)
		}
	}
}

func TestStalledDiskIsAbandoned(t *testing.T) {
	pieces := files(1, 40, 1, 16*KiB, Large)
	for _, stalling := range everyStep {
		bubble(t, MiB, pieces, func(r *rig) {
			r.options.before = onSteps(func() error { <-r.Context().Done(); return syscall.EIO }, stalling)
			if takeEveryStep(r, pieces) {
				r.wantWarnings("does not answer")
			}
		})
	}
}

func TestAbandonedReadLeavesTheCallersBufferAlone(t *testing.T) {
	pieces := files(1, 1, 1, KiB, Small)
	bubble(t, 0, pieces, func(r *rig) {
		v, delay := r.stalling()
		reads := []Read{{Entry: lookup(v, pieces)[0], Into: make([]byte, KiB)}}
		delay.Store(int64(time.Minute))
		v.Read(reads)
		delay.Store(0)
		if time.Sleep(time.Hour); reads[0].OK || slices.Max(reads[0].Into) != 0 {
			t.Error("the read went on after it returned")
		}
		r.wantWarnings("does not answer")
	})
}

func TestLockHeldForEver(t *testing.T) {
	pieces := files(1, 20, 1, KiB, Small)
	for _, name := range []string{".", filePrefix + VolumeID("a") + dataSuffix, filePrefix + VolumeID("a") + indexSuffix} {
		bubble(t, 0, pieces[:10], func(r *rig) {
			holder := r.lock(filepath.Join(r.path, name), unix.LOCK_EX)
			if name != "." {
				r.run("a", pieces)
				r.wantWarnings("another process")
			} else if _, err := OpenDir(r.path, r.options); !errors.Is(err, errLocked) {
				r.Errorf("with the directory locked: %v", err)
			}
			r.check(holder.Close())
			r.wantHits("a", pieces, 10*KiB)
		})
	}
}

// stalling opens volume "a" on a disk where every step takes as long as delay says.
func (r *rig) stalling() (v *Volume, delay *atomic.Int64) {
	delay = new(atomic.Int64)
	r.options.before = onSteps(func() error { time.Sleep(time.Duration(delay.Load())); return nil }, everyStep...)
	v = r.volume()
	r.options.before = nil
	v.SetState([]byte("first"))
	return v, delay
}

func TestVolumeComesBackAfterAStall(t *testing.T) {
	pieces := files(1, 20, 1, KiB, Small)
	for cause, warning := range map[string]error{
		"disk": errStalled, "own directory lock": errStalled, "own index lock": errStalled,
		"directory lock": errLocked, "index lock": errLocked,
	} {
		bubble(t, 0, pieces[:10], func(r *rig) {
			v, delay := r.stalling()
			release := func() error { delay.Store(0); return nil }
			hang := func(*os.File) error { time.Sleep(6 * time.Minute); return nil }
			switch cause {
			case "disk":
				delay.Store(int64(3 * time.Minute))
			case "own directory lock":
				go func() { _ = v.dir.doLocked(stepList, func() error { return hang(nil) }) }()
			case "own index lock":
				go func() { _ = indexFile{v.current.Load().cacheFile, indexSuffix}.Use(true, hang) }()
			case "directory lock":
				release = r.lock(r.path, unix.LOCK_EX).Close
			case "index lock":
				release = r.lock(r.file("a", indexSuffix), unix.LOCK_SH).Close
			}
			synctest.Wait()
			goroutines, waited := runtime.NumGoroutine(), time.Duration(0)
			for range 60 {
				began := time.Now()
				pass(r, v, pieces)
				v.Commit()
				v.dir.GiveWay()
				waited += time.Since(began)
				time.Sleep(5 * time.Second)
			}
			if more := runtime.NumGoroutine() - goroutines; waited > defaultTimeout || more > 8 {
				r.Errorf("%s: callers waited for %v, and there are %d more goroutines", cause, waited, more)
			}
			r.check(release())
			time.Sleep(5 * time.Minute)
			r.wantPass(v, pieces, 10*KiB)
			v.Close()
			r.wantHits("a", pieces, 20*KiB)
			r.wantWarnings(warning.Error())
		})
	}
}

func TestRecurringStallsCostLessAndLess(t *testing.T) {
	bubble(t, 0, nil, func(r *rig) {
		r.options.before = onSteps(func() error { time.Sleep(defaultTimeout + time.Second); return nil }, stepGrow)
		v, stalls := r.volume(), 0
		for end := time.Now().Add(2 * time.Hour); time.Now().Before(end); time.Sleep(10 * time.Second) {
			began := time.Now()
			if store(v, files(1, 1, 1, KiB, Small)); time.Since(began) > 0 {
				stalls++
			}
		}
		if v.Close(); stalls < 5 || stalls > 12 {
			r.Errorf("%d stalls in two hours", stalls)
		}
		r.wantWarnings("does not answer")
	})
}

func TestVolumeStaysOffIfItsRecordsMayNotMatchItsState(t *testing.T) {
	pieces := files(1, 20, 1, KiB, Small)
	for event, happen := range map[string]func(v, other *Volume, old Entry){
		"lost State":    func(v, _ *Volume, _ Entry) { v.State() },
		"lost Reset":    func(v, _ *Volume, _ Entry) { v.Reset() },
		"lost SetState": func(v, _ *Volume, _ Entry) { v.SetState([]byte("second")) },
		"lost new bytes": func(v, _ *Volume, old Entry) {
			v.Store([]Item{{Key: old.Key, Version: 1, Data: []byte("new"), Old: old}})
		},
		"other SetState": func(_, other *Volume, _ Entry) { other.SetState([]byte("other")) },
		"other Reset":    func(_, other *Volume, _ Entry) { other.Reset() },
		"other Purge":    func(_, other *Volume, _ Entry) { _ = other.dir.Purge(VolumeID("a")) },
	} {
		for _, stallFirst := range []bool{false, true} {
			bubble(t, 0, pieces[:10], func(r *rig) {
				v, delay := r.stalling()
				other, old := r.volume(), lookup(v, pieces)[0]
				if delay.Store(int64(time.Minute)); stallFirst {
					v.Report(Run{})
				}
				happen(v, other, old)
				v.Report(Run{})
				delay.Store(0)
				state := other.State()
				time.Sleep(time.Hour)
				if hits := pass(r, v, pieces); total(hits) != 0 || v.Counters().Stored != 0 || string(other.State()) != string(state) {
					r.Errorf("%s: hits %v, counters %+v, state %q", event, hits, v.Counters(), other.State())
				}
			})
		}
	}
}

// A second volume makes room in a full cache, under the same budget or a smaller one, and one step fails.
func TestOneErrorNeverRemovesAnotherVolume(t *testing.T) {
	t.Parallel()
	pieces, stride := files(1, 40, 1, 16*KiB, Large), int64(testenv.Scale(3, 1))
	for _, budget := range []int64{700 * KiB, 400 * KiB} {
		for failing, steps := stride, new(atomic.Int64); failing <= steps.Load()+stride; failing += stride {
			r, _ := warmRig(t, 700*KiB, pieces)
			steps.Store(0)
			r.options.Budget, r.options.before = budget, func(step) error {
				if steps.Add(1) == failing {
					return syscall.EMFILE
				}
				return nil
			}
			if d, err := OpenDir(r.path, r.options); err == nil {
				v := d.Volume("b")
				pass(t, v, pieces[:6])
				v.Close()
				d.Close()
				r.wantUsed(0, budget)
			}
			if sizeOf(r.file("a", dataSuffix)) < 100*KiB || t.Failed() {
				t.Fatalf("step %d failed, and the other volume has %d bytes", failing, sizeOf(r.file("a", dataSuffix)))
			}
		}
	}
}

func TestLossesAreReported(t *testing.T) {
	for cause, breakVolume := range map[string]func(*rig){
		"unknown format":     func(r *rig) { r.write(r.file("a", dataSuffix), noise()) },
		"budget file":        func(r *rig) { r.write(r.path+"/"+budgetFile, []byte("1")); r.options.Budget = 0 },
		"input/output error": func(r *rig) { r.options.before = onSteps(func() error { return syscall.EIO }, stepIndexRead) },
		"moving its records": func(r *rig) { r.lock(r.file("a", dataSuffix), unix.LOCK_EX) },
	} {
		bubble(t, 0, files(1, 40, 1, 16*KiB, Large), func(r *rig) {
			r.options.Budget = 400 * KiB
			breakVolume(r)
			r.open()
			r.wantUsed(0, cmp.Or(r.options.Budget, DefaultBudget))
			r.wantWarnings(cause)
		})
	}
}

func TestUnreadVolumeDoesNotCountAsUnused(t *testing.T) {
	r, _ := warmRig(t, 0, nil)
	d := r.open()
	d.before = onSteps(func() error { return syscall.EIO }, stepHeader)
	if list, err := d.List(); err != nil || list.Volumes[0].UnusedFor(time.Hour) {
		t.Errorf("%+v, %v", list, err)
	}
}

func TestNewVolumeDoesNotRemoveABusyOne(t *testing.T) {
	r, _ := warmRig(t, 400*KiB, files(1, 40, 1, 16*KiB, Large))
	r.lock(r.file("a", dataSuffix), unix.LOCK_SH)
	r.run("b", nil)
	r.wantWarnings("another process is writing")
	r.wantHits("a", files(1, 10, 1, 16*KiB, Large), 160*KiB)
}

// Another handle plays a process that is packing the volume. It moves a wrong record just as that is being revoked.
func TestWrongRecordIsRevokedWhileRecordsMove(t *testing.T) {
	for moves, wantHits := range map[string]int64{"never": 9 * KiB, "before Store": 0, "before the wipe": 0} {
		pieces := files(1, 10, 1, KiB, Small)
		bubble(t, 0, pieces, func(r *rig) {
			path := r.file("a", dataSuffix)
			packer, v, records := r.open().Volume("a").current.Load(), r.volume(), read(path)
			r.check(packer.lock(unix.LOCK_EX, 0))
			old := lookup(v, pieces)[3]
			takeOut := func() error {
				return errors.Join(packer.index.Apply([]index.Change{{Entry: old, Op: index.Drop}}), os.Truncate(path, old.Offset))
			}
			switch moves {
			case "before Store":
				r.check(takeOut())
				time.Sleep(time.Minute)
			case "before the wipe":
				v.dir.before = onSteps(takeOut, stepWrite)
			}
			pieces[3].edit = 1
			v.Store([]Item{pieces[3].item(old)})
			if v.Close(); moves != "never" { // The packer puts the record back, which fails if the volume was removed.
				_, _ = packer.data.WriteAt(records, 0)
				_ = packer.index.Apply([]index.Change{{Entry: old}})
			}
			packer.close()
			r.wantHits("a", pieces, wantHits)
		})
	}
}

func TestRefreshedBytesDoNotComeBackWithAnOldIndex(t *testing.T) {
	for _, lookupDelay := range []time.Duration{0, time.Minute} { // A lookup that stalls misses the wrong record.
		pieces := files(1, 10, 1, KiB, Small)
		bubble(t, 0, pieces, func(r *rig) {
			v, delay := r.stalling()
			oldIndex := read(r.file("a", indexSuffix))
			delay.Store(int64(lookupDelay))
			old := lookup(v, pieces)[3]
			delay.Store(0)
			time.Sleep(time.Hour)
			pieces[3].edit = 1
			v.Store([]Item{pieces[3].item(old)})
			v.Close()
			r.write(r.file("a", indexSuffix), oldIndex)
			r.wantHits("a", pieces, 9*KiB)
		})
	}
}

func TestWaitsForOtherProcessesPackingDoNotAddUp(t *testing.T) {
	bubble(t, 0, nil, func(r *rig) {
		for _, name := range []string{"a", "b", "c", "d"} {
			r.run(name, files(1, 80, 1, 16*KiB, Large))
			r.lock(r.file(name, dataSuffix), unix.LOCK_EX)
		}
		r.options.Budget = MiB
		began := time.Now()
		if r.open(); time.Since(began) > 2*defaultTimeout {
			r.Errorf("opening took %v", time.Since(began))
		}
		r.wantUsed(0, MiB)
	})
}

func TestFullReadOnlyDiskDoesNotSlowTheArchive(t *testing.T) {
	bubble(t, 0, files(1, 40, 1, 16*KiB, Large), func(r *rig) {
		d, began := r.open(), time.Now()
		d.before = onSteps(func() error { return syscall.EROFS }, stepOpen, stepRemove)
		d.options.space = func(int) (int64, int64, error) { return 4 * MiB, 100 * KiB, nil }
		for range 1000 {
			d.GiveWay()
			time.Sleep(10 * time.Millisecond)
		}
		if took := time.Since(began); took > 12*time.Second {
			r.Errorf("10 s of writing took %v", took)
		}
	})
}

func TestFullDiskCostsOnlyPartOfAVolume(t *testing.T) {
	pieces := files(1, 64, 1, 64*KiB, Large)
	bubble(t, 0, pieces, func(r *rig) {
		full := du(r.path)
		r.options.Budget, r.options.before = 2*MiB, onSteps(func() error {
			if du(r.path) >= full {
				return syscall.ENOSPC
			}
			return nil
		}, stepIndexCommit)
		r.wantIntact()
		r.wantUsed(0, 2*MiB)
		if hits, _ := r.run("a", pieces); total(hits) < MiB {
			r.Errorf("hits %v", hits)
		}
		r.wantWarnings()
	})
}

func TestPassingShortageOfSpaceKeepsTheVolume(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 10, 1, KiB, Small))
	r.options.before = onSteps(func() error { return index.ErrFull }, stepIndexCommit)
	v := r.volume()
	v.dir.options.space = func(int) (int64, int64, error) { return 100 * MiB, 9 * MiB, nil }
	v.SetAlive(aliveIn(pieces[1:]))
	v.Close()
	r.wantWarnings("10% free")
	r.wantHits("a", pieces, size(pieces))
}
