package main

import (
	"encoding/binary"
	"path/filepath"
	"slices"
	"strconv"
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

func sample(ts *testscript.TestScript, args []string) {
	ts.Check(ufstest.Unpack(filepath.Join(testenv.Checkout(), "testdata", "sample.img.zst"), ts.MkAbs(args[0])))
}

func released(ts *testscript.TestScript, args []string) {
	ts.Check(ufstest.Unpack(filepath.Join(testenv.Checkout(), "testdata", "released", args[0]+".tar.zst"), ts.MkAbs(args[1])))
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

// notRestored selects the rows that are not compared: the root, and the stock restore's own state file.
func notRestored(r ufstest.Row) bool { return r.Path == "." || r.Path == "./restoresymtable" }

// matches compares a restored tree with an image. It leaves out what Debian's
// restore cannot set: owners unless run by root, and times with nanoseconds.
func matches(ts *testscript.TestScript, args []string) {
	t := scriptTest(ts)
	got := ufstest.ReadTree(t, ts.MkAbs(args[1])).Without(notRestored)
	want := ufstest.ReadImage(t, ts.MkAbs(args[0])).Without(notRestored)
	if diff := want.Diff(got, ufstest.UID, ufstest.GID, ufstest.Mtime); diff != "" {
		ts.Fatalf("%s", diff)
	}
}
