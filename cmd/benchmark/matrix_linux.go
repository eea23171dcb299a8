package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// A wave is a group of cases that are measured before the next group.
type wave int

const (
	// In the serial wave, one case runs at a time.
	serial wave = iota
	// In the streaming and seeking waves, long runs on modelled disks go side by side. The two are kept separate because
	// a busy CPU slows Debian's dump many times over.
	streaming
	seeking
	waves
)

// maxParallel is how many cases run side by side.
const maxParallel = 7

// A benchCase is the smallest unit that can be measured on its own.
type benchCase struct {
	name   string
	volume string
	// needs lists programs, and may include "root", "fuse" and "ext4" (an ext4 image of the volume's tree).
	needs   []string
	wave    wave
	measure func(*trial)
}

// lab is the work directory, and the results so far.
type lab struct {
	dir string

	mu      sync.Mutex
	results *report.Results
	failed  []string
}

func (l *lab) path(elem ...string) string { return filepath.Join(l.dir, filepath.Join(elem...)) }

func matrix(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("go run ./cmd/benchmark [demo]", flag.ExitOnError)
	work := flags.String("work", filepath.Join(testenv.Checkout(), ".benchmark"), "keep volumes and results in `DIR`; it needs 30 GB")
	docs := flags.String("docs", filepath.Join(testenv.Checkout(), "docs"), "write the page and its chart to `DIR`")
	pattern := flags.String("run", "", "measure only the cases that match `REGEXP`, and keep the other results")
	scale := flags.Float64("scale", 1, "shrink the volumes by a `FACTOR` from 0.05 to 1, for a quick trial in a work directory of its own")
	list := flags.Bool("list", false, "list the cases, and stop")
	prepare := flags.Bool("prepare", false, "make the volumes, and stop")
	page := flags.Bool("page", false, "write the page from the saved results, without measuring")
	_ = flags.Parse(args) // It exits on an error.
	chosen, err := regexp.Compile(*pattern)
	switch {
	case err != nil:
		return fmt.Errorf("-run: %w", err)
	case flags.NArg() > 0:
		return fmt.Errorf("unknown argument %q", flags.Arg(0))
	case !(*scale >= 0.05 && *scale <= 1):
		return errors.New("-scale is not between 0.05 and 1")
	}

	l := &lab{}
	if l.dir, err = filepath.Abs(*work); err != nil {
		return err
	}
	if l.results, err = report.Load(l.path("results.json")); err != nil {
		return err
	}
	if *page {
		return l.results.Write(*docs)
	}
	if l.results.Scale == 0 {
		l.results.Scale, l.results.Home = *scale, homeVolume(*scale)
	} else if l.results.Scale != *scale {
		return fmt.Errorf("%s holds volumes of -scale %g", l.dir, l.results.Scale)
	}
	cases := slices.DeleteFunc(allCases(l.results.Home), func(c benchCase) bool { return !chosen.MatchString(c.name) })
	if len(cases) == 0 {
		return fmt.Errorf("no case matches %q; -list names them", *pattern)
	}
	if *list {
		for _, c := range cases {
			fmt.Println(c.name)
		}
		return nil
	}

	lock, err := l.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := errors.Join(testenv.Build(ctx, "warmdump", l.path("bin")), testenv.Build(ctx, "slowdisk", l.path("bin"))); err != nil {
		return err
	}
	if err := l.prepare(ctx, cases); err != nil || *prepare {
		return err
	}
	if err := l.measure(ctx, cases); err != nil {
		return err
	}
	if err := l.results.Write(*docs); err != nil || len(l.failed) == 0 {
		return err
	}
	return fmt.Errorf("failed: %s", strings.Join(l.failed, " "))
}

// lock makes the work directory, locks it against a second benchmark, puts its programs in $PATH, and saves the scale.
func (l *lab) lock() (*os.File, error) {
	for _, sub := range []string{"bin", "volumes", "scratch"} {
		if err := os.MkdirAll(l.path(sub), 0o755); err != nil {
			return nil, err
		}
	}
	lock, err := os.Open(l.dir)
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, fmt.Errorf("another benchmark is using %s", l.dir)
	}
	return lock, errors.Join(
		os.Setenv("PATH", l.path("bin")+":"+os.Getenv("PATH")+":/usr/sbin:/sbin"),
		l.update(func(*report.Results) {}),
	)
}

// update changes the results, and saves them.
func (l *lab) update(change func(*report.Results)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(l.results)
	return l.results.Save(l.path("results.json"))
}

func (l *lab) measure(ctx context.Context, cases []benchCase) error {
	if err := l.checkSpace(); err != nil {
		return err
	}
	began := time.Now()
	l.results.Machine, l.results.Tools = describeMachine(l.dir), describeTools(ctx)
	for w := range waves {
		var group errgroup.Group
		if group.SetLimit(maxParallel); w == serial {
			group.SetLimit(1)
		}
		for _, c := range cases {
			if c.wave == w {
				group.Go(func() error { return l.measureCase(ctx, c) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	log.Printf("measured for %s", time.Since(began).Round(time.Second))
	return nil
}

// measureCase records a failure of the case in the results instead of returning it, so that the other cases go on.
func (l *lab) measureCase(ctx context.Context, c benchCase) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := l.update(func(r *report.Results) {
		delete(r.Gaps, c.name)
		maps.DeleteFunc(r.Figures, func(name string, _ report.Figure) bool { return strings.HasPrefix(name, c.name+"/") })
	})
	if err != nil {
		return err
	}
	if missing := lacking(c.needs); missing != "" {
		log.Printf("%s: skipped: needs %s", c.name, missing)
		return l.update(func(r *report.Results) { r.Gaps[c.name] = "needs " + missing })
	}
	// A child's peak memory starts at its parent's peak, so the parent's is reset first.
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return err
	}
	began := time.Now()
	err = l.try(ctx, c.name, c.volume, c.measure)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err == nil {
		log.Printf("%s: done in %s", c.name, time.Since(began).Round(time.Second))
		return nil
	}
	log.Printf("%s: FAILED: %.4000v", c.name, err)
	return l.update(func(r *report.Results) { r.Gaps[c.name], l.failed = "failed", append(l.failed, c.name) })
}
