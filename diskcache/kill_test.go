package diskcache

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const (
	childVariable = "DISKCACHE_TEST_CHILD"
	childBudget   = 2 * MiB
)

// child returns a command that runs TestChild on the same directory, and prints each failure as it happens. Unless
// killAt is 0, the child sends itself SIGKILL at about that step.
func (r *rig) child(seed, rounds, killAt int) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), "-test.run=^TestChild$", "-test.v")
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", fmt.Sprintf("%s=%q %d %d %d", childVariable, r.path, seed, rounds, killAt))
	return cmd
}

// nightOf returns one of four states of a volume that is half as large as the budget.
func nightOf(night int) []piece {
	pieces := mixed(seeded(1), childBudget/2, 16*KiB)
	for i := range pieces {
		if pieces[i].key.Object%3 == 0 {
			pieces[i].version += uint64(night % 4)
		}
	}
	return pieces
}

// TestChild fills, evicts, verifies and purges. It does nothing unless rig.child has started it.
func TestChild(t *testing.T) {
	var path string
	var seed, rounds, killAt int
	if _, err := fmt.Sscanf(os.Getenv(childVariable), "%q %d %d %d", &path, &seed, &rounds, &killAt); err != nil {
		return
	}
	random, steps := seeded(seed), new(atomic.Int64)
	delay := time.Duration(random.IntN(500)) * time.Microsecond
	d := must(OpenDir(path, Options{timeout: 2 * time.Minute, before: func(step) error {
		if steps.Add(1) == int64(killAt) {
			time.AfterFunc(delay, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
		}
		return nil
	}}))
	for round := 0; round < rounds || killAt > 0; round++ {
		switch name := fmt.Sprint(random.IntN(3)); random.IntN(8) {
		case 0:
			testenv.Must(t, d.Purge(VolumeID(name)))
		case 1:
			if verdict := must(d.Verify(VolumeID(name), nil)); verdict.Bad() {
				t.Fatalf("%+v", verdict)
			}
		default:
			v, pieces := d.Volume(name), nightOf(random.Int())
			v.SetAlive(aliveIn(pieces))
			pass(t, v, pieces)
			if v.Close(); v.Counters().Damaged > 0 {
				t.Fatalf("damage: %q", v.counters.problems())
			}
		}
	}
}

func TestKillsLeaveNothingToRepair(t *testing.T) {
	t.Parallel()
	r := newRig(t, childBudget)
	r.open()
	for trial := range testenv.Scale(15, 1000) {
		cmd := r.child(trial, 0, 1+seeded(trial).IntN(300))
		out, _ := cmd.CombinedOutput() // The first line only names the test.
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL || bytes.Count(out, []byte("\n")) != 1 {
			t.Errorf("%v: %s", cmd.ProcessState, out)
		}
		r.wantUsed(0, childBudget)
		if trial%2 == 0 {
			r.wantIntact()
		}
		r.wantHealed(fmt.Sprint(trial%3), nightOf(trial)[:100])
		if r.wantWarnings(); t.Failed() {
			t.Fatalf("in trial %d", trial)
		}
	}
}

func TestCrowdKeepsOneBudget(t *testing.T) {
	t.Parallel()
	r := newRig(t, childBudget)
	d := r.open()
	const children = 8
	ended := make(chan bool, children)
	for seed := range children {
		go func() {
			if out, err := r.child(seed, testenv.Scale(4, 125), 0).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
			ended <- true
		}()
	}
	for ; len(ended) < children; time.Sleep(2 * time.Millisecond) {
		r.wantUsed(0, childBudget)
		must(d.List())
	}
	r.wantIntact()
}

func TestHandlesFillOneVolumeTogether(t *testing.T) {
	r := newRig(t, 0)
	var all []piece
	var fillers sync.WaitGroup
	for i := range uint64(3) {
		v := r.volume()
		var halves sync.WaitGroup
		for j := range uint64(2) {
			pieces := files(i*10000+j*5000, 500, 1, 2*KiB, Small)
			all = append(all, pieces...)
			halves.Go(func() {
				for at := 0; at < len(pieces); at += 50 {
					if pass(t, v, pieces[at:at+50]); at%200 == 0 {
						v.Commit()
					}
				}
			})
		}
		fillers.Go(func() {
			halves.Wait()
			v.Close()
		})
	}
	fillers.Wait()
	r.wantHits("a", all, size(all))
	r.wantWarnings()
}

func TestManyObjects(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	count := testenv.Scale(30_000, 1_000_000)
	pieces := files(1, count, 1, 16, Small)
	for i := range pieces {
		pieces[i].version = uint64(i) * 0x9e3779b97f4a7c15
	}
	r.run("a", pieces)
	if got := sizeOf(r.file("a", indexSuffix)); got > int64(count)*48 {
		t.Errorf("an index of %d bytes for %d objects", got, count)
	}
	reads := r.countSteps(stepIndexRead)
	began := time.Now()
	v := r.volume()
	r.wantPass(v, pieces[count/2:][:1], 16)
	t.Logf("%d objects opened in %v, with an index of %d bytes", count, time.Since(began), sizeOf(r.file("a", indexSuffix)))
	if v.Close(); reads.Load() > 3 {
		t.Errorf("%d reads of the index", reads.Load())
	}
	r.wantHits("a", pieces, size(pieces))
}
