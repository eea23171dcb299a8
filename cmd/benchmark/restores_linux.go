package main

import (
	"os"
	"syscall"
)

func (t *trial) writeArchive() error {
	return t.run("warmdump", "dump", "-af", "archive", "--no-cache", t.file(".img"))
}

// timeRestore extracts from the page cache to the local disk. No program syncs.
func timeRestore(t *trial) error {
	err := steps(
		t.writeArchive,
		func() error { return t.run("warmdump", "restore", "--to", "out", "archive") },
		func() error { return t.run("tar", "-cf", "archive.tar", "-C", "out", ".") },
		func() error { return t.run("cat", "archive", "archive.tar") },
	)
	if err != nil {
		return err
	}
	empty := func() error {
		defer syscall.Sync()
		return steps(func() error { return t.run("rm", "-rf", "out") }, func() error { return os.Mkdir(t.path("out"), 0o755) })
	}
	extract := func(what string, command ...string) func() error {
		return func() error { return t.time(what, timing{before: empty, command: command, limit: t.peerLimit()}) }
	}
	return steps(
		extract("warmdump", "warmdump", "restore", "--to", "out", "archive"),
		extract("tar", "tar", "-xf", "archive.tar", "-C", "out"),
		extract("restore", "env", "-C", "out", "restore", "-rf", "../archive"),
	)
}

func timeVerify(t *trial) error {
	archive := &device{path: t.path("archive")}
	return steps(
		t.writeArchive,
		func() error { return t.time("dd", timing{on: archive, command: dd(archive.path, "1M")}) },
		func() error {
			return t.time("warmdump", timing{on: archive, command: []string{"warmdump", "verify", archive.path}})
		},
	)
}
