package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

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
	// roomy has the flags that let its RAM hold all the data.
	roomy []string
	// limit is set for a peer, whose cold run may be cut short.
	limit time.Duration
	// forgetful says that its cache ends with it, so that it has to be left running.
	forgetful bool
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
			"--vfs-fast-fingerprint", // or it reads the whole source at every start, for a hash
		}
	}}
	nbdkit = mounter{limit: mountPeerLimit, forgetful: true, command: func(t *trial, source string) []string {
		return []string{
			"nbdfuse", "-r", t.path("mnt", "disk"), "--socket-activation",
			"nbdkit", "-r", "--exit-with-parent", "-P", t.path("pid"), "--filter=cache", "file", source, "cache-on-read=true",
		}
	}}
)

func catBigFiles(t *trial, model string) error {
	return t.timeTree(model, "cat mnt/big0.bin mnt/big1.bin >/dev/null")
}

// GNU tar reads no file when its archive is /dev/null.
func tarSmallFiles(t *trial, model string) error {
	return t.timeTree(model, "set -- mnt/*; tar -cf - ${@:1:2} | cat >/dev/null")
}

func tarWholeTree(t *trial, model string) error {
	return t.timeTree(model, "tar -cf - mnt | cat >/dev/null")
}

func (t *trial) timeTree(model, script string) error {
	return t.timeMount(warmdumpTree, t.file(".img"), model, func(limit time.Duration) error {
		_, err := t.runWithin(limit, shell(script)...)
		return err
	})
}

func dumpThrough(m mounter) func(*trial, string) error {
	return func(t *trial, model string) error {
		return t.timeMount(m, t.file(".ext4"), model, func(limit time.Duration) error { return t.debianDump(t.path("mnt", "disk"), limit) })
	}
}

// timeMount times read in each mode. The clock includes mounting, but for warm-RAM.
func (t *trial) timeMount(m mounter, image, model string, read func(limit time.Duration) error) error {
	d, err := t.attach(image, model)
	if err != nil {
		return err
	}
	var stop func() error
	mount := func(flags ...string) (err error) {
		if stop == nil {
			stop, err = t.serve(t.path("mnt"), append(m.command(t, d.path), flags...)...)
		}
		return err
	}
	unmount := func() (err error) {
		if stop != nil {
			err, stop = stop(), nil
		}
		return err
	}
	limit := patience
	if m.limit > 0 {
		limit = m.limit
	}
	readOnce := func() error { return read(limit) }
	mode := func(name string, before ...func() error) func() error {
		return func() error {
			return t.time(name, timing{
				on: d, limit: m.limit,
				before: func() error { return steps(before...) },
				work:   func() error { return steps(func() error { return mount() }, readOnce) },
			})
		}
	}
	restart := unmount
	if m.forgetful {
		restart = func() error { return pagecache.Drop(t.path("mnt", "disk")) }
	}
	withCache := func(move func(string) error) func() error {
		return func() error {
			if !m.forgetful {
				return move(t.path("cache"))
			}
			path, err := t.unlinkedCache()
			if err != nil {
				return err
			}
			return move(path)
		}
	}
	fill := func() error {
		if !t.timedOut("cold") {
			return nil
		}
		return pagecache.Load(t.path("mnt", "disk"))
	}
	enlarge := func() error {
		if m.roomy == nil {
			return nil
		}
		return steps(unmount, func() error { return mount(m.roomy...) }, readOnce)
	}
	return steps(
		mode("cold", unmount, t.emptyCache), fill,
		mode("warm-disk", restart, withCache(drop)),
		mode("warm-pagecache", restart, withCache(pagecache.Load)),
		enlarge, mode("warm-RAM"),
	)
}

func (t *trial) timedOut(what string) bool {
	t.lab.mu.Lock()
	defer t.lab.mu.Unlock()
	return t.lab.results.Figures[t.name+"/"+what].TimedOut
}

// unlinkedCache finds nbdkit's cache file, which has no name, among its descriptors.
func (t *trial) unlinkedCache() (string, error) {
	pid, err := os.ReadFile(t.path("pid"))
	if err != nil {
		return "", err
	}
	descriptors, _ := filepath.Glob("/proc/" + strings.TrimSpace(string(pid)) + "/fd/*") // the pattern is sound
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasSuffix(target, " (deleted)") {
			return descriptor, nil
		}
	}
	return "", fmt.Errorf("nbdkit has no cache file in %s", t.dir)
}
