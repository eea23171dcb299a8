package restore_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func smallArchive(t *testing.T) []byte {
	return build(t, level(0, 1, 0), dir(2, name("a", 3), name("l", 4)), file(3, strings.Repeat("text", 400)), symlink(4, "a"))
}

func TestVerifyCatchesEveryFlippedBit(t *testing.T) {
	t.Parallel()
	archive := smallArchive(t)
	f, err := os.OpenFile(save(t, archive), os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	verify(t, "", f.Name()).succeeds("the checksum is right")
	random := rand.New(rand.NewPCG(6, 1000))
	for range testenv.Scale(1000, 100_000) {
		at, bit := random.IntN(len(archive)), random.IntN(8)
		_, err := f.WriteAt([]byte{archive[at] ^ 1<<bit}, int64(at))
		must(t, err)
		if o := verify(t, "", f.Name()); o.err == nil {
			t.Fatalf("bit %d of byte %d went unnoticed:\n%s", bit, at, o)
		}
		_, err = f.WriteAt(archive[at:at+1], int64(at))
		must(t, err)
	}
}

func TestVerifyCatchesEveryCut(t *testing.T) {
	t.Parallel()
	archive := smallArchive(t)
	path := save(t, archive)
	for size := len(archive) - 1; size >= 0; size-- {
		must(t, os.Truncate(path, int64(size)))
		if o := verify(t, "", path); o.err == nil {
			t.Fatalf("a cut at %d of %d went unnoticed:\n%s", size, len(archive), o)
		}
	}
}

func TestVerifyChecksTheChainAndSupersededArchives(t *testing.T) {
	l0, l1, l2, later := week(t)
	verify(t, "", l2, later, l0, l1).succeeds()
	verify(t, "", l1).succeeds("a restore needs the dump of that date too")
	verify(t, "", l1, l2).fails("gap in the chain")
	verify(t, "", l0, l2).fails("gap in the chain")
	must(t, os.Truncate(l1, 8<<10))
	verify(t, "", l0, l1, later).fails(l1+": cut off", "DAMAGED")
}

func sampleVolume(t *testing.T) *mkfs.FS {
	fs := mkfs.New(t, mkfs.Options{Size: 4 << 20})
	fs.Tick = time.Second
	for _, path := range []string{"d/edited", "d/removed", "d/same", "old/sub/f", "quiet/a", "quiet/b", "quiet/c", "skip/f"} {
		fs.MkdirAll(path[:strings.LastIndex(path, "/")])
		fs.WriteFile(path, bytes.Repeat([]byte(path), 300))
	}
	fs.At("quiet/c").SetAttrs(ufs.ExtAttr{Namespace: ufs.NamespaceUser, Name: "k", Value: []byte("v")})
	fs.WriteFile("last", nil)
	fs.Sync()
	return fs
}

func TestSourceTellsChangedFromWrong(t *testing.T) {
	fs := sampleVolume(t)
	archive, _ := dumpImage(t, fs.Path, 0, time.Time{})
	verify(t, fs.Path, archive).succeeds("15 paths the same, 0 changed since the dump, 0 wrong")

	fs.Advance(time.Hour)
	fs.At("d/edited").Append([]byte("more"))
	fs.WriteFile("d/added", nil)
	fs.Remove("d/removed")
	fs.Rename("old", "new")
	fs.Sync()
	verify(t, fs.Path, archive).succeeds("changed ./d/edited: differs in contents, size, modification time",
		"added   ./d/added", "removed ./d/removed", "added   ./new/sub/f", "removed ./old/sub/f", " 0 wrong")

	fs.At("quiet/a").Overwrite([]byte("X"), 1000)
	fs.At("quiet/b").Edit(func(a *ufs.Attr) { a.UID++ })
	fs.SetEntry("quiet/found", fs.At("d/same").Ino, ufs.TypeFile)
	fs.SetEntry("quiet/c", 0, 0)
	fs.Sync()
	verify(t, fs.Path, archive).fails("wrong   ./quiet/a: differs in contents\n", "wrong   ./quiet/b: differs in owner",
		"wrong   ./quiet/c: is in the archives", "missing ./quiet/found", " 4 wrong or missing")
}

func TestSourceAtRestMustMatchInTheSecondOfTheDump(t *testing.T) {
	fs := mkfs.New(t, mkfs.Options{Size: 4 << 20})
	fs.Tick = 0
	f := fs.WriteFile("f", []byte("right"))
	fs.Sync()
	archive, _ := dumpImage(t, fs.Path, 0, time.Time{})
	f.Overwrite([]byte("wrong"), 0)
	fs.Sync()
	verify(t, fs.Path, archive).fails("wrong   ./f")
}

func TestSourceAllowsForNoDump(t *testing.T) {
	fs := sampleVolume(t)
	level0, date := dumpImage(t, fs.Path, 0, time.Time{})
	fs.Advance(time.Hour)
	fs.At("skip").Chflags(ufs.FlagNoDump)
	fs.At("d/edited").Chflags(ufs.FlagNoDump).Append([]byte("more"))
	fs.WriteFile("d/new", nil).Chflags(ufs.FlagNoDump)
	fs.Sync()
	level1, _ := dumpImage(t, fs.Path, 1, date)
	// Without a census, nothing shows that skip and d/edited are still the files of level 0.
	verify(t, fs.Path, level0, level1).succeeds("0 changed since the dump, 0 wrong or missing, 4 not dumped on purpose")
	verify(t, fs.Path, level1).fails("gap in the chain")
}
