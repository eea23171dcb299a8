package main

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func noise(kib int) []byte { return dumptest.Noise(byte(kib), kib<<10) }

// makeVolume makes a volume that was last changed on Mon Jun 1 09:00:00 2026
// UTC. It holds /etc/motd, /link and 300 KiB in /data.
func makeVolume(path string, options mkfs.Options, unclean bool) error {
	options.Time = time.Date(2026, time.June, 1, 8, 0, 0, 0, time.UTC)
	fs, err := mkfs.Create(path, options)
	if err != nil {
		return err
	}
	fs.Mkdir("etc").WriteFile("motd", []byte("hello\n"))
	fs.WriteFile("data", noise(300))
	fs.Now = options.Time.Add(time.Hour)
	fs.Symlink("etc/motd", "link").Chmod(0o777) // Linux gives every symbolic link this mode.
	fs.Advance(time.Hour)
	fs.Unclean = unclean
	return fs.Close()
}

func mkvol(ts *testscript.TestScript, args []string) {
	var options mkfs.Options
	if slices.Contains(args[1:], "ufs1") {
		options.Version = 1
	}
	if slices.Contains(args[1:], "big-endian") {
		options.Order = binary.BigEndian
	}
	ts.Check(makeVolume(ts.MkAbs(args[0]), options, slices.Contains(args[1:], "unclean")))
}

// change makes one change to a volume from mkvol, at 09:00 on the next day.
func change(ts *testscript.TestScript, args []string) {
	fs, err := mkfs.Open(ts.MkAbs(args[0]), mkfs.Options{})
	ts.Check(err)
	fs.Now = fs.Now.Truncate(24 * time.Hour).Add(33 * time.Hour)
	switch path := args[2]; args[1] {
	case "write":
		fs.WriteFile(path, []byte(args[3]+"\n"))
	case "fill":
		kib, err := strconv.Atoi(args[3])
		ts.Check(err)
		fs.WriteFile(path, noise(kib))
	case "overwrite": // The data changes and the inode does not.
		fs.At(path).Overwrite([]byte(args[3]), 0)
	case "remove":
		fs.Remove(path)
	case "nodump":
		fs.At(path).Chflags(ufs.FlagNoDump)
	case "damage": // The file's first indirect block is made to point outside the volume.
		_, indirect := fs.At(path).Map()
		fs.Sync()
		fs.Patch(indirect[0].Offset, []byte{0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f})
	case "blank": // The inode is zeroed, but stays marked as in use.
		fs.Patch(fs.At(path).InodeOffset(), make([]byte, fs.Super.InodeSize))
	default:
		ts.Fatalf("unknown change %s", args[1])
	}
	fs.Advance(time.Hour)
	ts.Check(fs.Close())
}

// unpack decompresses the checkout's testdata/NAME.zst.
func unpack(ts *testscript.TestScript, args []string) {
	ts.Check(ufstest.Unpack(filepath.Join(testenv.Checkout(), "testdata", args[0]+".zst"), ts.MkAbs(args[1])))
}

func corpus(ts *testscript.TestScript, args []string) {
	ts.Check(ufstest.Unpack(testenv.Shared(scriptTest(ts), "corpus", args[0]+".zst"), ts.MkAbs(args[1])))
}

// night unpacks a series and brings it to a night.
func night(ts *testscript.TestScript, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	series, err := ufstest.OpenSeries(testenv.Shared(scriptTest(ts), "nights", args[0]), ts.MkAbs(args[2]))
	ts.Check(err)
	for range n {
		ts.Check(series.Next())
	}
}

// diffRestored compares want with the tree at dir, except for the root and the stock restore's own state file. It checks
// owners only as root, and ignores times because Debian's restore takes nanoseconds for microseconds.
func diffRestored(t testing.TB, want ufstest.Manifest, dir string) string {
	ignore := []ufstest.Column{ufstest.Mtime}
	if os.Geteuid() != 0 {
		ignore = append(ignore, ufstest.UID, ufstest.GID)
	}
	leftOut := func(r ufstest.Row) bool { return r.Path == "." || r.Path == "./restoresymtable" }
	return want.Without(leftOut).Diff(ufstest.ReadTree(t, dir).Without(leftOut), ignore...)
}

func matches(ts *testscript.TestScript, args []string) {
	t := scriptTest(ts)
	if diff := diffRestored(t, ufstest.ReadImage(t, ts.MkAbs(args[0])), ts.MkAbs(args[1])); diff != "" {
		ts.Fatalf("%s", diff)
	}
}
