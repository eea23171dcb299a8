package restore_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
)

// week returns a full dump, a level 1, a level 2 on top of it, and a later level 1.
func week(t *testing.T) (l0, l1, l2, later string) {
	l0 = full(t, dir(2, name("a", 4), name("b", 5), name("d", 3)), dir(3, name("c", 6)), file(4, "a0"), file(5, "b0"), file(6, "c0"))
	l1 = saved(t, level(1, 2, 1), dir(2, name("a", 4), name("e", 3)), unchanged(3), file(4, "a1"), unchanged(6))
	l2 = saved(t, level(2, 3, 2), dir(2, name("a", 4), name("e", 3), name("n", 5)), unchanged(3), dir(5), unchanged(4), unchanged(6))
	later = saved(t, level(1, 4, 1), dir(2, name("d", 3)), file(3, "d4"))
	return l0, l1, l2, later
}

func TestChainInAnyOrder(t *testing.T) {
	l0, l1, l2, _ := week(t)
	for _, order := range [][]string{{l0, l1, l2}, {l2, l1, l0}, {l1, l2, l0}} {
		if o := extract(t, order...).holds("a=a1 e/ e/c=c0 n/"); o.String() != "" {
			t.Error(o)
		}
	}
}

func TestSupersededArchivesArePassedOver(t *testing.T) {
	l0, l1, l2, later := week(t)
	extract(t, l1, later, l0, l2, l0).succeeds(l1+": is superseded", l2+": is superseded", "the same level and dates").holds("d=d4")
}

func TestGapRestoresNothingStale(t *testing.T) {
	l0, l1, l2, _ := week(t)
	extract(t, l0, l2).fails("gap in the chain", "1970-01-03T00:00:00Z", l0+": is not used").holds("n/")
	extract(t, l1).fails("gap in the chain", "not in the archives given: ./e").holds("a=a1")
}

func TestIncrementalAloneCanBeListed(t *testing.T) {
	_, l1, _, _ := week(t)
	o := outcome{t: t}
	var paths []string
	o.err = restore.List(t.Context(), o.options(l1), nil, func(item *restore.Item) error {
		paths = append(paths, item.Path)
		return nil
	})
	o.succeeds("holds only what changed since")
	if got := strings.Join(paths, " "); got != ". ./a" {
		t.Errorf("listed %s", got)
	}
}

func TestDumpsOfTheSameSecondAndOverlappingOnesChain(t *testing.T) {
	l0 := saved(t, level(0, 5, 0), dir(2, name("a", 3), name("b", 4)), file(3, "old"), file(4, "b"))
	for _, info := range []tape.Info{level(1, 5, 5), level(1, 6, 4)} {
		l1 := saved(t, info, dir(2, name("a", 3), name("b", 4)), file(3, "new"), unchanged(4))
		extract(t, l1, l0).succeeds().holds("a=new b=b")
	}
}

func TestArchivesOfDifferentVolumesAreRefused(t *testing.T) {
	other := level(1, 2, 1)
	other.Device = "/dev/b"
	archives := []string{full(t, dir(2, name("a", 3)), file(3, "a")), saved(t, other, dir(2, name("b", 3)), unchanged(3))}
	out := extract(t, archives...).fails("host:/dev/a", "host:/dev/b").dir
	if _, err := os.Stat(out); err == nil {
		t.Error("the target was made")
	}
	runWith(t, restore.Options{Archives: archives, AnyOrigin: true}, restore.Target{Dir: out}).succeeds().holds("b=a")
}

func TestNamesWithoutAFile(t *testing.T) {
	leftOut := full(t, dir(2, name("a", 3), name("skip", 4), name("white", ufs.WhiteoutIno)), file(3, "a"), unchanged(4))
	extract(t, leftOut).succeeds("nodump flag: ./skip", "whiteouts").holds("a=a")

	archive := build(t, level(0, 1, 0), dir(2, ufs.DirEntry{Ino: 9, Type: ufs.TypeDir.EntryType(), Name: []byte("free")}))
	extract(t, save(t, archive)).fails("./free: is lost")

	// The stock dump leaves out a nodump directory by marking it free, so in its archives this is no failure.
	extract(t, save(t, dumptest.AsStock(archive))).succeeds("nodump flag: ./free")
}

func TestOldCopyIsNeverUsedForALostOrFreedInode(t *testing.T) {
	l0 := full(t, dir(2, name("secret", 3)), file(3, "secret"))
	lost := saved(t, level(1, 2, 1), dir(2, name("new", 3)), file(3, "new").with(func(n *node) { n.omitted = true }))
	extract(t, l0, lost).fails("./new: is lost").holds("")

	freed := saved(t, level(1, 2, 1), dir(2))
	reused := saved(t, level(2, 3, 2), dir(2, name("nodump", 3)), unchanged(3))
	extract(t, l0, freed, reused).succeeds("nodump flag").holds("")
}

func TestDamageIsAFailureButTheRestIsRestored(t *testing.T) {
	nodes := []node{dir(2, name("a", 3), name("b", 4), name("c", 5)), file(3, "a"), file(4, "b"), file(5, "c")}
	const headerOfB = 9 << 10
	archive := build(t, level(0, 1, 0), nodes...)
	archive[headerOfB+40]++
	extract(t, save(t, archive)).fails("record 9: bad header checksum", "./b: is lost").holds("a=a c=c")

	archive[headerOfB+40]--
	archive[headerOfB+1024]++
	extract(t, save(t, archive)).fails("the checksum does not match").holds("a=a b=c c=c")

	nodes[2].damaged = true
	extract(t, full(t, nodes...)).fails("./b: dump could not read all of it").holds("a=a b=b c=c")
}

func TestPathsSelectFilesAndSubtrees(t *testing.T) {
	archive := full(t, dir(2, name("d", 3), name("e", 4), name("f", 5), name("lost", 9)),
		dir(3, name("link", 5), name("x", 6)), dir(4, name("y", 7)), file(5, "f"), file(6, "x"), file(7, "y"))
	for paths, want := range map[string]string{
		"d/link":        "d/ d/link=f",
		"/e/ ./f":       "e/ e/y=y f=f",
		"d/x d ../d//x": "d/ d/link=f d/x=x",
	} {
		out := filepath.Join(t.TempDir(), "a", "b")
		run(t, restore.Target{Dir: out, Paths: strings.Fields(paths)}, archive).succeeds().holds(want)
	}
	run(t, restore.Target{Dir: t.TempDir(), Paths: []string{"f/below", "nope", "e"}}, archive).
		fails("f/below: no such path", "nope: no such path").holds("e/ e/y=y")
}
