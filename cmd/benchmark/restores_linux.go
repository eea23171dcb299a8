package main

import (
	"os"
	"syscall"
)

func (t *trial) writeArchive() {
	t.run("warmdump", "dump", "-af", "archive", "--no-cache", t.file(".img"))
}

// timeRestore extracts from the page cache to the local disk. None of the programs syncs.
func timeRestore(t *trial, _ string) {
	t.writeArchive()
	t.run("warmdump", "restore", "--to", "out", "archive")
	t.run("tar", "-cf", "archive.tar", "-C", "out", ".")
	t.run("cat", "archive", "archive.tar")
	empty := func() {
		t.run("rm", "-rf", "out")
		t.check(os.Mkdir(t.path("out"), 0o755))
		syscall.Sync()
	}
	extract := func(what string, command ...string) {
		t.time(what, timing{before: empty, command: command, limit: t.peerLimit()})
	}
	extract("warmdump", "warmdump", "restore", "--to", "out", "archive")
	extract("tar", "tar", "-xf", "archive.tar", "-C", "out")
	extract("restore", "env", "-C", "out", "restore", "-rf", "../archive")
}

func timeVerify(t *trial, _ string) {
	t.writeArchive()
	archive := device{path: t.path("archive")}
	t.time("dd", timing{on: archive, command: dd(archive.path, "1M")})
	t.time("warmdump", timing{on: archive, command: []string{"warmdump", "verify", archive.path}})
}
