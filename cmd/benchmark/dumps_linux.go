package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/bench"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
	"github.com/warmdump/warmdump/ufs/ufstest"
)

// largeCacheMiB is well below the data of a large volume.
const largeCacheMiB = 1024

// peerLimit keeps the slowest peers from taking most of the run.
func (t *trial) peerLimit() time.Duration {
	switch {
	case isLarge(t.volume):
		return 150 * time.Second
	case t.volume == t.lab.results.Home:
		return 90 * time.Second
	}
	return 30 * time.Second
}

// dump is a dump to /dev/null, with default settings but for the flags and
// a large volume's budget.
func (t *trial) dump(source string, flags ...string) []string {
	args := []string{"warmdump", "dump", "-af", os.DevNull}
	if isLarge(t.volume) {
		args = append(args, "--cache-size", fmt.Sprintf("%.0fMiB", largeCacheMiB*t.lab.results.Scale))
	}
	return append(append(args, flags...), source)
}

func (t *trial) emptyCache() error { return os.RemoveAll(t.path("cache")) }

// reboot leaves the cache on its disk only.
func (t *trial) reboot() error { return drop(t.path("cache")) }

// coldThenWarm times a command with an empty cache, and then as after a reboot.
func (t *trial) coldThenWarm(prefix string, on *device, command []string) error {
	discard := func() error { return os.RemoveAll(t.path("archive")) }
	cold := timing{on: on, command: command, before: func() error { return steps(discard, t.emptyCache) }}
	if err := t.time(prefix+"cold", cold); err != nil {
		return err
	}
	return t.time(prefix+"warm-disk", timing{on: on, command: command, before: func() error { return steps(discard, t.reboot) }})
}

func dd(path, blockSize string) []string {
	return []string{"dd", "if=" + path, "of=" + os.DevNull, "bs=" + blockSize}
}

func timeStream(t *trial, kind string) error {
	d, err := t.attach(t.file(".img"), kind)
	if err != nil {
		return err
	}
	return t.time("dd", timing{on: d, command: dd(d.path, "4M")})
}

func timeDump(t *trial, kind string) error {
	d, err := t.attach(t.file(".img"), kind)
	if err != nil {
		return err
	}
	if !isLarge(t.volume) {
		if err := t.time("uncached", timing{on: d, command: t.dump(d.path, "--no-cache")}); err != nil {
			return err
		}
	}
	return t.coldThenWarm("", d, t.dump(d.path))
}

// debianDump dumps an ext4 image. It would take the image itself for a file to be dumped.
func (t *trial) debianDump(image string, limit time.Duration) error {
	return withLoop(image, func(loop string) error {
		_, err := t.runWithin(limit, "dump", "-0", "-a", "-b", "64", "-D", t.path("dumpdates"), "-f", os.DevNull, loop)
		return err
	})
}

func timePeer(t *trial, kind string) error {
	d, err := t.attach(t.file(".ext4"), kind)
	if err != nil {
		return err
	}
	limit := t.peerLimit()
	return t.time("dump", timing{on: d, limit: limit, work: func() error { return t.debianDump(d.path, limit) }})
}

func timeTight(t *trial, kind string) error {
	d, err := t.attach(t.file(".img"), kind)
	if err != nil {
		return err
	}
	return t.time("cold", timing{on: d, before: t.emptyCache, command: t.dump(d.path, "-C", "16")})
}

func timeOutputs(t *trial, kind string) error {
	d, err := t.attach(t.file(".img"), kind)
	if err != nil {
		return err
	}
	if err := t.coldThenWarm("pipe/", d, shell(`warmdump dump -af - "$1" | cat >/dev/null`, d.path)); err != nil {
		return err
	}
	return t.coldThenWarm("file/", d, []string{"warmdump", "dump", "-af", "archive", d.path})
}

// timeResident shows the cost in CPU, with no disk to wait for.
func timeResident(t *trial) error {
	image := t.file(".img")
	load := func() error { return pagecache.Load(image) }
	if err := t.time("dd", timing{before: load, command: dd(image, "1M")}); err != nil {
		return err
	}
	return t.time("uncached", timing{before: load, command: t.dump(image, "--no-cache")})
}

// timeModes leaves the work to "warmdump bench", with RAM enough for all the data.
func timeModes(t *trial) error {
	if err := t.run("warmdump", "bench", "-C", roomyRAM, "--runs", "5", "--stats", "modes.json", t.file(".img")); err != nil {
		return err
	}
	text, err := os.ReadFile(t.path("modes.json"))
	if err != nil {
		return err
	}
	var r bench.Report
	if err := json.Unmarshal(text, &r); err != nil {
		return err
	}
	for _, m := range r.Modes {
		if m.Unproved != "" {
			return fmt.Errorf("%s: %s", m.Mode, m.Unproved)
		}
		if err := t.record(string(m.Mode), report.Figure{Seconds: m.Median, Runs: len(m.Seconds), PeakBytes: m.PeakBytes}); err != nil {
			return err
		}
	}
	return nil
}

// timeWeek dumps night 0 at level 0 and the next six at level 1, and then times
// the last night on each device, from copies of the cache that the week left.
func timeWeek(t *trial) error {
	t.undo = append(t.undo, t.rewind)
	image, dates := t.file(".img"), t.path("dumpdates")
	for night := range ufstest.LastNight {
		if err := t.run(t.dump(image, fmt.Sprintf("-%du", min(night, 1)), "-U", "week")...); err != nil {
			return err
		}
		if err := t.toNight(night + 1); err != nil {
			return err
		}
	}
	lastNight := func(kind string) error {
		return t.another(func(u *trial) error {
			d, err := u.attach(image, kind)
			if err != nil {
				return err
			}
			copyCache := func() error {
				return steps(u.emptyCache, func() error { return u.run("cp", "-a", "--sparse=never", t.path("cache"), "cache") }, u.reboot)
			}
			flags := []string{"-1", "-U", "week", "-D", dates}
			if err := u.time(kind+"/warm-disk", timing{on: d, before: copyCache, command: u.dump(d.path, flags...)}); err != nil {
				return err
			}
			return u.time(kind+"/uncached", timing{on: d, command: u.dump(d.path, append(flags, "--no-cache")...)})
		})
	}
	var group errgroup.Group
	if !isLarge(t.volume) {
		group.SetLimit(1)
	}
	for _, model := range models {
		group.Go(func() error { return lastNight(model) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return lastNight(local)
}
