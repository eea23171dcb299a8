package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/bench"
)

const (
	// commandTimeout limits a command that is expected to finish.
	commandTimeout = 15 * time.Minute
	// stopTimeout is how long a program has to end once it is told to.
	stopTimeout = 30 * time.Second
)

var errTimeLimit = errors.New("time limit reached")

// trial is a case in progress, with a scratch directory in which its commands run. Like a test, it ends at its first
// failure: a method that returns no error calls check.
type trial struct {
	lab          *lab
	ctx          context.Context
	name, volume string
	dir          string
	err          error
	// cleanUps unmount, stop and remove what the trial has set up. They run in reverse order.
	cleanUps []func() error
}

// try runs work as a trial, on a goroutine that check can end, and leaves nothing of the trial behind.
func (l *lab) try(ctx context.Context, name, volume string, work func(*trial)) error {
	dir, err := os.MkdirTemp(l.path("scratch"), "")
	if err != nil {
		return err
	}
	defer syscall.Sync() // Otherwise the next case would pay for the writes of this one.
	t := &trial{lab: l, ctx: ctx, name: name, volume: volume, dir: dir}
	t.cleanUp(func() error { return os.RemoveAll(dir) })
	done := make(chan error)
	go func() {
		defer func() {
			for _, cleanUp := range slices.Backward(t.cleanUps) {
				t.err = errors.Join(t.err, cleanUp())
			}
			done <- t.err
		}()
		work(t)
	}()
	return <-done
}

// check ends the trial if err is not nil. Like testing.T.FailNow, it must be called on the trial's own goroutine.
func (t *trial) check(err error) {
	if err != nil {
		t.err = errors.Join(t.err, err)
		runtime.Goexit()
	}
}

func (t *trial) cleanUp(f func() error) { t.cleanUps = append(t.cleanUps, f) }

func (t *trial) path(elem ...string) string { return filepath.Join(t.dir, filepath.Join(elem...)) }

// file returns the path of one of the files prepared for the trial's volume.
func (t *trial) file(suffix string) string { return t.lab.path("volumes", t.volume+suffix) }

func (t *trial) open(path string, flag int) *os.File {
	file, err := os.OpenFile(path, flag, 0o666)
	t.check(err)
	return file
}

// exec runs a command until it or ctx ends, and returns its peak memory. The command has a process group of its own, so
// that a signal from the terminal does not reach it and this program decides the order of the clean-up.
func (t *trial) exec(ctx context.Context, args []string) (peak int64, err error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.WaitDelay = t.dir, stopTimeout
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TMPDIR="+t.dir,
		"WARMDUMP_CACHE_DIR="+t.path("cache"), "WARMDUMP_DUMPDATES="+t.path("dumpdates"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if peak, err = bench.RunChild(ctx, cmd); err != nil {
		err = fmt.Errorf("%s: %w", strings.Join(args, " "), err)
	}
	return peak, err
}

// runWithin is exec with a time limit, after which it returns errTimeLimit. A limit of 0 means commandTimeout.
func (t *trial) runWithin(limit time.Duration, args ...string) (peak int64, err error) {
	ctx, cancel := context.WithTimeoutCause(t.ctx, cmp.Or(limit, commandTimeout), errTimeLimit)
	defer cancel()
	return t.exec(ctx, args)
}

func (t *trial) run(args ...string) {
	_, err := t.runWithin(0, args...)
	t.check(err)
}

// shell makes a command of a script, whose arguments are $1 and so on.
func shell(script string, args ...string) []string {
	return append([]string{"bash", "-eo", "pipefail", "-c", script, "bash"}, args...)
}

// timing says how to take a figure.
type timing struct {
	// on, if set, is the device that is reset before each run and counts the bytes read.
	on device
	// before, if set, makes the state that each run starts from.
	before func()
	// Either command or work is timed.
	command []string
	work    func() error
	// limit, if set, is the time after which a peer is stopped.
	limit time.Duration
}

// runsFor returns the number of runs, given the time of the first. Short runs vary the most, so they are repeated.
func runsFor(firstSeconds float64) int {
	switch {
	case firstSeconds < 0.7:
		return 5
	case firstSeconds < 2:
		return 3
	}
	return 1
}

// time takes a figure, and saves it as CASE/what.
func (t *trial) time(what string, m timing) (f report.Figure) {
	var seconds []float64
	for len(seconds) == 0 || len(seconds) < runsFor(seconds[0]) {
		if m.before != nil {
			m.before()
		}
		t.reset(m.on)
		var err error
		began := time.Now()
		if m.work != nil {
			err = m.work()
		} else {
			f.PeakBytes, err = t.runWithin(m.limit, m.command...)
		}
		seconds = append(seconds, time.Since(began).Seconds())
		if f.TimedOut = m.limit > 0 && errors.Is(err, errTimeLimit); f.TimedOut {
			seconds, err = []float64{m.limit.Seconds()}, nil // Every limit is too long for the run to be repeated.
		}
		t.check(err)
		f.SourceBytes = t.bytesRead(m.on)
	}
	f.Seconds, f.Runs = bench.Median(seconds), len(seconds)
	t.record(what, f)
	return f
}

func (t *trial) record(what string, f report.Figure) {
	name := t.name + "/" + what
	log.Printf("  %-46s %s s", name, f)
	t.check(t.lab.update(func(r *report.Results) { r.Figures[name] = f }))
}
