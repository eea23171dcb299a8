package restore_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/ufstest"
)

// guardedTarget makes a target and a directory beside it. It checks at the end that nothing outside the target changed.
func guardedTarget(t *testing.T) (target, outside string) {
	top := t.TempDir()
	target, outside = filepath.Join(top, "target"), filepath.Join(top, "outside")
	must(t, os.Mkdir(target, 0o755), os.Mkdir(outside, 0o755), os.WriteFile(filepath.Join(outside, "victim"), []byte("safe"), 0o600))
	around := func() ufstest.Manifest {
		return ufstest.ReadTree(t, top).Without(func(r ufstest.Row) bool { return strings.HasPrefix(r.Path, "./target") })
	}
	before := around()
	t.Cleanup(func() {
		if diff := before.Diff(around(), ufstest.Links); diff != "" {
			t.Errorf("changed outside the target:\n%s", diff)
		}
	})
	return target, outside
}

func TestHostileArchivesStayInside(t *testing.T) {
	for _, c := range []struct {
		name           string
		nodes          []node
		says, restored string
	}{
		{"slash", []node{dir(2, name("../outside/victim", 3), name("ok", 3)), file(3, "x")}, "damaged directory entry", "ok=x"},
		{"NUL", []node{dir(2, name("..\x00x", 3), name("", 4), name("ok", 4)), dir(3, name("in", 4)), file(4, "x")}, "damaged directory entry", "ok=x"},
		{"dot-dot", []node{dir(2, name("..", 3), name(".", 4), name("gone", 9)), dir(3, name("new", 4)), file(4, "x")}, "is lost", ""},
		{"symlink, then a directory", []node{dir(2, name("a", 5), name("a", 3)), dir(3, name("victim", 4)), file(4, "x"), symlink(5, "../outside")},
			"holds this name twice", "a->../outside"},
		{"directory, then a symlink", []node{dir(2, name("a", 3), name("a", 4)), dir(3, name("victim", 5)), symlink(4, "../outside"), file(5, "x")},
			"holds this name twice", "a/ a/victim=x"},
		{"symlink, then a file", []node{dir(2, name("a", 3), name("a", 4)), symlink(3, "../outside/victim"), file(4, "x")},
			"holds this name twice", "a->../outside/victim"},
		{"one inode twice", []node{dir(2, name("a", 3), name("b", 3), name("gone", 9)), symlink(3, "../outside/victim").chmod(0o4777), file(3, "x")},
			"is lost", "a->../outside/victim b->../outside/victim"},
		{"loop", []node{dir(2, name("a", 3)), dir(3, name("self", 3), name("top", 2))}, "./a/top: is a second name of the directory .", "a/"},
		{"directory among the files", []node{dir(2, name("a", 3), name("d", 4)), file(3, "x"), dir(4)}, "./d: is lost", "a=x"},
		{"root is a symlink", []node{symlink(2, "../outside")}, "the root directory is missing", ""},
		{"bad symlinks", []node{dir(2, name("a", 3), name("b", 4), name("c", 5)), symlink(3, ""), symlink(4, "a\x00b"), symlink(5, strings.Repeat("x", 9000))},
			"3 problems", ""},
		{"escape codes", []node{dir(2, name("\x1b[2J\n", 9))}, `./\x1b[2J\x0a: is lost`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, overwrite := range []bool{false, true} {
				target, _ := guardedTarget(t)
				run(t, restore.Target{Dir: target, Overwrite: overwrite}, full(t, c.nodes...)).fails(c.says).holds(c.restored)
			}
		})
	}
}

func TestWhatIsInTheTargetIsKeptOrReplacedButNeverFollowed(t *testing.T) {
	target, outside := guardedTarget(t)
	in := func(name string) string { return filepath.Join(target, name) }
	must(t, os.Symlink("../outside", in("dir")), os.Symlink("../outside/victim", in("soft")),
		os.Symlink("../outside/new", in("dangling")), os.Link(filepath.Join(outside, "victim"), in("hard")),
		os.Mkdir(in("merged"), 0o700), os.MkdirAll(in("tree/mine"), 0o700))
	archive := full(t,
		dir(2, name("dangling", 5), name("dir", 3), name("hard", 6), name("merged", 4), name("soft", 7), name("tree", 8)),
		dir(3, name("victim", 9)), dir(4, name("link", 6)), file(5, "5"), file(6, "6"), file(7, "7"), file(8, "8"), file(9, "9"))

	run(t, restore.Target{Dir: target}, archive).fails("for lack of --overwrite", "5 problems").
		holds("dangling->../outside/new dir->../outside hard=safe merged/ merged/link=6 soft->../outside/victim tree/ tree/mine/").
		hasMode("merged", os.ModeDir|0o700)

	run(t, restore.Target{Dir: target, Overwrite: true}, archive).fails("./tree: a directory with files in it", "1 problem").
		holds("dangling=5 dir/ dir/victim=9 hard=6 merged/ merged/link=6 soft=7 tree/ tree/mine/").
		hasMode("merged", os.ModeDir|0o755)
}

func TestTargetKeepsItsModeWhenOnlyAPathIsRestored(t *testing.T) {
	target := t.TempDir()
	must(t, os.Chmod(target, 0o711))
	run(t, restore.Target{Dir: target, Paths: []string{"a"}, Overwrite: true}, full(t, dir(2, name("a", 3)), file(3, "a"))).
		succeeds().hasMode(".", os.ModeDir|0o711)
}

func TestOwnerThatChownIgnoresGetsNoSetID(t *testing.T) {
	nobody := func(n *node) { n.UID = math.MaxUint32 }
	archive := full(t, dir(2, name("a", 3), name("p", 4)),
		file(3, "x").chmod(0o6755).with(nobody), inode(4, ufs.TypeFIFO|0o4644, "").with(nobody))
	extract(t, archive).succeeds("owner not set", "set-ID bits dropped").hasMode("a", 0o755).hasMode("p", os.ModeNamedPipe|0o644)
}
