package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
)

const (
	// roomyRAM is a value of -C that holds all of a volume of the usual size.
	roomyRAM = "1024"
	// mountPeerLimit is the time that a reader gets through a peer's mount.
	mountPeerLimit = 45 * time.Second
)

// mounter is a program that shows a source on "mnt", through a cache in "cache".
type mounter struct {
	command func(t *trial, source string) []string
	// roomy holds the flags that give the program enough RAM for all the data.
	roomy []string
	// limit is set for a peer, whose cold run may be cut short.
	limit time.Duration
	// volatile says that the cache is lost when the program exits, so the program has to be left running.
	volatile bool
}

var (
	warmdumpTree = mounter{roomy: []string{"-C", roomyRAM}, command: func(t *trial, source string) []string {
		return []string{"warmdump", "mount", source, t.path("mnt")}
	}}
	warmdumpRaw = mounter{roomy: []string{"-C", roomyRAM}, command: func(t *trial, source string) []string {
		return []string{"warmdump", "mount", "--raw", source, t.path("mnt")}
	}}
	rclone = mounter{limit: mountPeerLimit, command: func(t *trial, source string) []string {
		return []string{
			"rclone", "mount", filepath.Dir(source), t.path("mnt"),
			"--vfs-cache-mode", "full", "--cache-dir", t.path("cache"), "--read-only", "--config", os.DevNull,
			"--vfs-fast-fingerprint", // Without it, rclone hashes the whole source at every start.
		}
	}}
	nbdkit = mounter{limit: mountPeerLimit, volatile: true, command: func(t *trial, source string) []string {
		return []string{
			"nbdfuse", "-r", t.path("mnt", "disk"), "--socket-activation",
			"nbdkit", "-r", "--exit-with-parent", "-P", t.path("pid"), "--filter=cache", "file", source, "cache-on-read=true",
		}
	}}
)

// timeTree returns a case that times a script which reads the volume's files through a mount.
func timeTree(script string) func(*trial, string) {
	return func(t *trial, model string) {
		t.timeMount(warmdumpTree, t.file(".img"), model, func() error {
			_, err := t.runWithin(0, shell(script)...)
			return err
		})
	}
}

// dumpThrough returns a case that times Debian's dump of a disk that m serves.
func dumpThrough(m mounter) func(*trial, string) {
	return func(t *trial, model string) {
		t.timeMount(m, t.file(".ext4"), model, func() error { return t.debianDump(t.path("mnt", "disk"), m.limit) })
	}
}

// timeMount times read in each mode. The time includes mounting, except in warm-RAM.
func (t *trial) timeMount(m mounter, image, model string, read func() error) {
	d, disk := t.attach(image, model), t.path("mnt", "disk")
	var stop func() error
	mountAndRead := func(flags ...string) error {
		if stop == nil {
			stop = t.serve(t.path("mnt"), append(m.command(t, d.path), flags...)...)
		}
		return read()
	}
	unmount := func() {
		if stop != nil {
			t.check(stop())
			stop = nil
		}
	}
	// restart discards what the mounter and the kernel hold in RAM, and returns the path of the mounter's disk cache.
	restart := func() string {
		if m.volatile {
			t.check(pagecache.Drop(disk))
			return t.unlinkedCache()
		}
		unmount()
		return t.path("cache")
	}
	mode := func(name string, before func()) report.Figure {
		return t.time(name, timing{on: d, limit: m.limit, before: before, work: func() error { return mountAndRead() }})
	}

	cold := mode("cold", func() {
		unmount()
		t.emptyCache()
	})
	if cold.TimedOut {
		t.load(disk) // The warm modes need the rest of the cache filled.
	}
	mode("warm-disk", func() { t.drop(restart()) })
	mode("warm-pagecache", func() { t.load(restart()) })
	if m.roomy != nil {
		unmount()
		t.check(mountAndRead(m.roomy...))
	}
	mode("warm-RAM", nil)
}

// unlinkedCache finds nbdkit's cache file, which has no name, among the process's descriptors.
func (t *trial) unlinkedCache() string {
	pid, err := os.ReadFile(t.path("pid"))
	t.check(err)
	descriptors, _ := filepath.Glob("/proc/" + strings.TrimSpace(string(pid)) + "/fd/*") // The pattern is valid.
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasSuffix(target, " (deleted)") {
			return descriptor
		}
	}
	t.check(fmt.Errorf("nbdkit has no cache file in %s", t.dir))
	return ""
}
