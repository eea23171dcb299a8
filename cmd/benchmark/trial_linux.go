package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
)

const (
	// patience limits a command that is expected to finish.
	patience = 15 * time.Minute
	// grace is how long a program has to end once it is told to.
	grace = 30 * time.Second
)

var errTimeLimit = errors.New("time limit reached")

// trial is a case under way, with a scratch directory in which its commands run.
type trial struct {
	lab          *lab
	ctx          context.Context
	name, volume string
	dir          string
	// undo holds what must be unmounted, ended or closed, in the order it was begun.
	undo []func() error
}

// try runs work as a trial, and leaves nothing of it behind.
func (l *lab) try(ctx context.Context, name, volume string, work func(*trial) error) (err error) {
	t := &trial{lab: l, ctx: ctx, name: name, volume: volume}
	if t.dir, err = os.MkdirTemp(l.path("scratch"), ""); err != nil {
		return err
	}
	defer func() {
		for _, undo := range slices.Backward(t.undo) {
			err = errors.Join(err, undo())
		}
		err = errors.Join(err, os.RemoveAll(t.dir))
		syscall.Sync() // or the next case would pay for this one's writes
	}()
	return work(t)
}

// another returns a trial of the same case for use on another goroutine.
func (t *trial) another(work func(*trial) error) error {
	return t.lab.try(t.ctx, t.name, t.volume, work)
}

func (t *trial) path(elem ...string) string { return filepath.Join(t.dir, filepath.Join(elem...)) }

// file returns the path of one of the files prepared for the trial's volume.
func (t *trial) file(suffix string) string { return t.lab.path("volumes", t.volume+suffix) }

// command has a process group of its own, so that a signal from the terminal
// leaves the order of the clean-up to this program.
func (t *trial) command(ctx context.Context, args []string) (*exec.Cmd, *bytes.Buffer) {
	cmd, messages := exec.CommandContext(ctx, args[0], args[1:]...), &bytes.Buffer{}
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = t.dir, messages, grace
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TMPDIR="+t.dir,
		"WARMDUMP_CACHE_DIR="+t.path("cache"), "WARMDUMP_DUMPDATES="+t.path("dumpdates"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd, messages
}

func failure(args []string, err error, messages *bytes.Buffer) error {
	text := bytes.TrimSpace(messages.Bytes())
	return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, text[max(0, len(text)-2000):])
}

// runWithin runs a command to its end or to errTimeLimit, and returns its peak memory.
func (t *trial) runWithin(limit time.Duration, args ...string) (peak int64, err error) {
	ctx, cancel := context.WithTimeoutCause(t.ctx, limit, errTimeLimit)
	defer cancel()
	cmd, messages := t.command(ctx, args)
	if err := cmd.Run(); ctx.Err() != nil {
		return 0, failure(args, context.Cause(ctx), messages)
	} else if err != nil {
		return 0, failure(args, err, messages)
	}
	return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10, nil
}

func (t *trial) run(args ...string) error {
	_, err := t.runWithin(patience, args...)
	return err
}

// shell makes a command of a script, whose arguments are $1 and so on.
func shell(script string, args ...string) []string {
	return append([]string{"bash", "-eo", "pipefail", "-c", script, "bash"}, args...)
}

// timing says how to take a figure.
type timing struct {
	// on is reset before each run, and counts what it reads. It may be nil.
	on *device
	// before makes the state that each run starts from. It may be nil.
	before func() error
	// The clock covers either command or work.
	command []string
	work    func() error
	// limit is the time after which a peer is given up on.
	limit time.Duration
}

// runsFor spends the time on medians where chance matters: in the short runs.
func runsFor(first time.Duration) int {
	switch {
	case first < 700*time.Millisecond:
		return 5
	case first < 2*time.Second:
		return 3
	}
	return 1
}

// time takes a figure, and saves it under the case's name and what.
func (t *trial) time(what string, m timing) error {
	var f report.Figure
	var times []time.Duration
	for len(times) == 0 || len(times) < runsFor(times[0]) {
		if m.before != nil {
			if err := m.before(); err != nil {
				return err
			}
		}
		if err := m.on.reset(); err != nil {
			return err
		}
		var err error
		began := time.Now()
		switch {
		case m.work != nil:
			err = m.work()
		case m.limit > 0:
			f.PeakBytes, err = t.runWithin(m.limit, m.command...)
		default:
			f.PeakBytes, err = t.runWithin(patience, m.command...)
		}
		times = append(times, time.Since(began))
		if f.TimedOut = m.limit > 0 && errors.Is(err, errTimeLimit); f.TimedOut {
			times = []time.Duration{m.limit} // too long to be repeated
		} else if err != nil {
			return err
		}
		if f.SourceBytes, err = m.on.bytesRead(); err != nil {
			return err
		}
	}
	slices.Sort(times)
	f.Seconds, f.Runs = times[len(times)/2].Seconds(), len(times)
	return t.record(what, f)
}

func (t *trial) record(what string, f report.Figure) error {
	name := t.name + "/" + what
	log.Printf("  %-46s %s s", name, f)
	return t.lab.update(func(r *report.Results) { r.Figures[name] = f })
}

// steps runs each in turn, up to the first error.
func steps(each ...func() error) error {
	for _, step := range each {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
