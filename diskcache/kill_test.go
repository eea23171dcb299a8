package diskcache

import (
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

// child describes the work of another process on the same directory.
type child struct {
	path   string
	seed   int
	rounds int
	killAt int // The child sends itself SIGKILL at about this step, unless it is 0.
}

func (c child) command() *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", fmt.Sprintf("%s=%q %d %d %d", childVariable, c.path, c.seed, c.rounds, c.killAt))
	return cmd
}

func (child) Errorf(format string, args ...any) {
	fmt.Printf(format+"\n", args...)
	os.Exit(1)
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

// runChild fills, evicts, verifies and purges. It prints whatever is wrong.
func runChild(job string) {
	var c child
	must(fmt.Sscanf(job, "%q %d %d %d", &c.path, &c.seed, &c.rounds, &c.killAt))
	random := seeded(c.seed)
	delay := time.Duration(random.IntN(500)) * time.Microsecond
	var steps atomic.Int64
	d, err := OpenDir(c.path, Options{timeout: 2 * time.Minute, before: func(step) error {
		if steps.Add(1) == int64(c.killAt) {
			time.AfterFunc(delay, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
		}
		return nil
	}})
	for round := 0; err == nil && (round < c.rounds || c.killAt > 0); round++ {
		name := fmt.Sprint(random.IntN(3))
		switch random.IntN(8) {
		case 0:
			err = d.Purge(VolumeID(name))
		case 1:
			var verdict Verdict
			if verdict, err = d.Verify(VolumeID(name), nil); verdict.Bad() {
				c.Errorf("%+v", verdict)
			}
		default:
			v, pieces := d.Volume(name), nightOf(random.Int())
			v.SetAlive(aliveIn(pieces))
			pass(c, v, pieces)
			if v.Close(); v.Counters().Damaged > 0 {
				c.Errorf("damage: %q", v.counters.problems())
			}
		}
	}
	if err != nil {
		c.Errorf("%v", err)
	}
	os.Exit(0)
}

func TestKillsLeaveNothingToRepair(t *testing.T) {
	t.Parallel()
	r := newRig(t, childBudget)
	r.open()
	for trial := range testenv.Scale(15, 1000) {
		cmd := child{path: r.path, seed: trial, killAt: 1 + seeded(trial).IntN(300)}.command()
		out, _ := cmd.CombinedOutput()
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL || len(out) > 0 {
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
	var crowd sync.WaitGroup
	for seed := range 8 {
		cmd := child{path: r.path, seed: seed, rounds: testenv.Scale(4, 125)}.command()
		crowd.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	var done atomic.Bool
	go func() {
		crowd.Wait()
		done.Store(true)
	}()
	for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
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
