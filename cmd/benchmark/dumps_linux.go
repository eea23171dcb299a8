package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/bench"
	"github.com/warmdump/warmdump/ufs/ufstest"
)

// largeCacheMiB is the cache budget for a large volume, and is well below the size of its data.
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

// dump returns the command for a dump to /dev/null. Its settings are the defaults, except for flags and a large volume's budget.
func (t *trial) dump(source string, flags ...string) []string {
	args := []string{"warmdump", "dump", "-af", os.DevNull}
	if isLarge(t.volume) {
		args = append(args, "--cache-size", fmt.Sprintf("%.0fMiB", largeCacheMiB*t.lab.results.Scale))
	}
	return append(append(args, flags...), source)
}

func (t *trial) emptyCache() { t.check(os.RemoveAll(t.path("cache"))) }

// coldThenWarm times a command with an empty cache, and then as after a reboot.
func (t *trial) coldThenWarm(prefix string, on device, command []string) {
	t.time(prefix+"cold", timing{on: on, command: command, before: func() {
		t.check(os.RemoveAll(t.path("archive")))
		t.emptyCache()
	}})
	t.time(prefix+"warm-disk", timing{on: on, command: command, before: func() {
		t.check(os.RemoveAll(t.path("archive")))
		t.drop(t.path("cache"))
	}})
}

func dd(path, blockSize string) []string {
	return []string{"dd", "if=" + path, "of=" + os.DevNull, "bs=" + blockSize}
}

func timeStream(t *trial, kind string) {
	d := t.attach(t.file(".img"), kind)
	t.time("dd", timing{on: d, command: dd(d.path, "4M")})
}

func timeDump(t *trial, kind string) {
	d := t.attach(t.file(".img"), kind)
	if !isLarge(t.volume) {
		t.time("uncached", timing{on: d, command: t.dump(d.path, "--no-cache")})
	}
	t.coldThenWarm("", d, t.dump(d.path))
}

// debianDump dumps an ext4 image through a loop device. Given the image itself, Debian's dump would archive it as a file.
func (t *trial) debianDump(image string, limit time.Duration) error {
	loop := t.openLoop(image)
	_, err := t.runWithin(limit, "dump", "-0", "-a", "-b", "64", "-D", t.path("dumpdates"), "-f", os.DevNull, loop.Name())
	return errors.Join(err, loop.Close())
}

func timePeer(t *trial, kind string) {
	d, limit := t.attach(t.file(".ext4"), kind), t.peerLimit()
	t.time("dump", timing{on: d, limit: limit, work: func() error { return t.debianDump(d.path, limit) }})
}

// timeTight times a cold dump with little RAM.
func timeTight(t *trial, kind string) {
	d := t.attach(t.file(".img"), kind)
	t.time("cold", timing{on: d, before: t.emptyCache, command: t.dump(d.path, "-C", "16")})
}

func timeOutputs(t *trial, kind string) {
	d := t.attach(t.file(".img"), kind)
	t.coldThenWarm("pipe/", d, shell(`warmdump dump -af - "$1" | cat >/dev/null`, d.path))
	t.coldThenWarm("file/", d, []string{"warmdump", "dump", "-af", "archive", d.path})
}

// timeResident shows the cost in CPU time, by reading the image from the page cache.
func timeResident(t *trial, _ string) {
	image := t.file(".img")
	load := func() { t.load(image) }
	t.time("dd", timing{before: load, command: dd(image, "1M")})
	t.time("uncached", timing{before: load, command: t.dump(image, "--no-cache")})
}

// timeModes runs "warmdump bench" with enough RAM for all the data.
func timeModes(t *trial, _ string) {
	t.run("warmdump", "bench", "-C", roomyRAM, "--runs", "5", "--stats", "modes.json", t.file(".img"))
	var r bench.Report
	t.check(report.ReadJSON(t.path("modes.json"), &r))
	for _, m := range r.Modes {
		if m.Unproved != "" {
			t.check(fmt.Errorf("%s: %s", m.Mode, m.Unproved))
		}
		t.record(string(m.Mode), report.Figure{Seconds: m.Median, Runs: len(m.Seconds), PeakBytes: m.PeakBytes})
	}
}

// timeWeek dumps night 0 at level 0 and the next six nights at level 1. It then times the last night on each device,
// starting from copies of the cache that the week has left.
func timeWeek(t *trial, _ string) {
	defer t.rewind()
	image := t.file(".img")
	for night := range ufstest.LastNight {
		t.run(t.dump(image, fmt.Sprintf("-%du", min(night, 1)), "-U", "week")...)
		t.toNight(night + 1)
	}
	lastNight := func(kind string) error {
		return t.lab.try(t.ctx, t.name, t.volume, func(u *trial) {
			d, flags := u.attach(image, kind), []string{"-1", "-U", "week", "-D", t.path("dumpdates")}
			u.time(kind+"/warm-disk", timing{on: d, command: u.dump(d.path, flags...), before: func() {
				u.emptyCache()
				u.run("cp", "-a", "--sparse=never", t.path("cache"), "cache")
				u.drop(u.path("cache"))
			}})
			u.time(kind+"/uncached", timing{on: d, command: u.dump(d.path, append(flags, "--no-cache")...)})
		})
	}
	var group errgroup.Group
	if !isLarge(t.volume) {
		group.SetLimit(1)
	}
	for _, model := range models {
		group.Go(func() error { return lastNight(model) })
	}
	t.check(group.Wait())
	t.check(lastNight(local))
}
