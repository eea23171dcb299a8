package mount

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const forestDirs = 6 + 6*6

// forest makes two levels of directories, in no order, with 12 files in each.
func forest(t *testing.T) (image *mkfs.FS, names []string) {
	image = mkfs.New(t, mkfs.Options{Size: 32 << 20})
	random, data := rand.New(rand.NewPCG(1, 2)), noise(1, 32<<10)
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		for _, n := range random.Perm(18) {
			if name := path.Join(dir, fmt.Sprint(n)); n%3 != 0 {
				image.WriteFile(name, data)
				names = append(names, name)
			} else if depth < 2 {
				image.Mkdir(name)
				fill(name, depth+1)
			}
		}
	}
	fill("", 0)
	image.Sync()
	return image, names
}

func forestTree(t *testing.T) *tree {
	image, _ := forest(t)
	target, err := locate.Open(t.Context(), locate.Request{Operand: image.Path})
	must(t, err)
	t.Cleanup(func() { _ = target.Close() })
	tree, err := openTree(t.Context(), target, Options{Cache: tier.Open(tier.Options{RAM: 16 << 20})})
	must(t, err)
	t.Cleanup(tree.close)
	return tree
}

// walker drives the planner in step with a program's reads.
type walker struct {
	t                          *testing.T
	tree                       *tree
	sorts, filesFirst, noLists bool
	asked                      map[ufs.Ino]bool
	files, foreseen, batches   int
}

func (w *walker) walk(ino ufs.Ino) {
	ctx := w.t.Context()
	if !w.noLists {
		w.tree.listed(ino)
	}
	dir, err := w.tree.directory(ctx, ino)
	must(w.t, err)
	entries := slices.Clone(dir.entries)
	if w.sorts {
		entries = slices.Clone(dir.sorted)
	}
	if w.filesFirst {
		slices.SortStableFunc(entries, func(a, b entry) int { return int(b.kind) - int(a.kind) })
	}
	for _, e := range slices.DeleteFunc(entries, entry.isDot) {
		if e.kind == ufs.TypeDir {
			w.walk(e.ino)
			continue
		}
		if w.files++; w.asked[e.ino] {
			w.foreseen++
		}
		w.tree.walk.follow(ctx, visit{file: e.ino, dir: ino})
		batch := w.tree.walk.refill(ctx)
		w.batches += min(len(batch), 1)
		for _, r := range batch {
			w.asked[r.Inode.Ino] = true
		}
	}
}

func TestWalksAreForeseen(t *testing.T) {
	for name, w := range map[string]walker{"tar": {}, "sorted": {sorts: true}, "rsync": {sorts: true, filesFirst: true}, "os.walk": {filesFirst: true}} {
		w.t, w.tree, w.asked = t, forestTree(t), map[ufs.Ino]bool{}
		if w.walk(ufs.RootIno); w.foreseen < w.files*95/100 || w.batches > 16 {
			t.Errorf("%s: %d of %d files were foreseen, in %d batches", name, w.foreseen, w.files, w.batches)
		}
	}
}

func TestHardLinkDoesNotMoveThePlan(t *testing.T) {
	w := forestTree(t).walk
	w.planned = map[ufs.Ino]step{9: {end: 1 << 20, cost: leastCost}}
	link := nodeOf(&ufs.Inode{Attr: ufs.Attr{Ino: 9, Mode: ufs.TypeFile, Links: 2}}, 5)
	if w.follow(t.Context(), visit{file: link.ino(), dir: link.parent()}); w.reached != 0 {
		t.Errorf("the walk jumped to %d", w.reached)
	}
}

func TestPlanStaysWithinWhatWasListed(t *testing.T) {
	w := walker{t: t, tree: forestTree(t), asked: map[ufs.Ino]bool{}, noLists: true}
	if w.walk(ufs.RootIno); len(w.asked) > 0 {
		t.Errorf("%d files were planned for a program that lists nothing", len(w.asked))
	}

	w = walker{t: t, tree: forestTree(t), asked: map[ufs.Ino]bool{}}
	root, err := w.tree.directory(t.Context(), ufs.RootIno)
	must(t, err)
	subtree, _ := root.lookup("3")
	if w.walk(subtree.ino); w.foreseen == 0 || len(w.asked) != w.foreseen {
		t.Errorf("%d files were planned, and %d of them read", len(w.asked), w.foreseen)
	}
}

func TestScoutReadsDirectoriesOfAWalk(t *testing.T) {
	tree := forestTree(t)
	dirs := slices.Collect(tree.volume.Dirs.All())
	for i, ino := range dirs[:scoutAfter] {
		if len(tree.scout.due) > 0 {
			t.Fatalf("the scout set out after %d directories", i)
		}
		tree.listed(ino)
	}
	if len(tree.scout.due) != 1 {
		t.Fatal("the scout did not set out")
	}
	tree.scout.read(t.Context(), <-tree.scout.due)
	for _, ino := range dirs {
		if _, ok := tree.parsed(ino); !ok {
			t.Errorf("directory %d was not read", ino)
		}
	}
}

func TestSequencesGrow(t *testing.T) {
	const window = 8 << 20
	var s sequences
	var ahead [2]int64
	for offset := int64(0); offset < 16<<20; offset += block {
		for i := range ahead { // two readers of one file, among scattered reads
			base := int64(i) << 30
			if from, to, _ := s.note(5, base+offset, block, window); from < to {
				if ahead[i] != 0 && from != ahead[i] || to-base-offset-block > window {
					t.Fatalf("at %d: asked for %d to %d after %d", offset, from, to, ahead[i])
				}
				ahead[i] = to
			}
		}
		if from, to, _ := s.note(5, 1<<40+offset*100, 4096, window); from < to {
			t.Fatal("a scattered read was read ahead of")
		}
	}
	if ahead[0] < 20<<20 || ahead[1] < 1<<30+20<<20 {
		t.Errorf("reading ahead ended at %v", ahead)
	}
}

func TestClustersAdapt(t *testing.T) {
	c := clusters{most: regionBlocks, regions: recent[int64, region]{limit: 1 << 30}}
	for region := range int64(20) {
		if around := c.note(region*regionBlocks+5, false); len(around) != leastCluster || !slices.Contains(around, region*regionBlocks+5) {
			t.Fatalf("a lone read brought %v", around)
		}
	}
	for n := range int64(4 * regionBlocks) {
		if around := c.note(100*regionBlocks+n, true); len(around) > 0 {
			t.Fatalf("a stream brought %v", around)
		}
	}
	var reads, blocks int
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(2 * regionBlocks) {
		around := c.note(1000*regionBlocks+int64(n), false)
		reads, blocks = reads+min(len(around), 1), blocks+len(around)
	}
	if reads > blocks/4 || blocks != 2*regionBlocks {
		t.Errorf("two busy regions took %d reads of %d blocks", reads, blocks)
	}

	if around := c.note(2000*regionBlocks, true); len(around) != regionBlocks {
		t.Errorf("while guessing pays, a read brought %d blocks", len(around))
	}
	for region := range int64(20) {
		blocks = len(c.note((3000+region)*regionBlocks, false))
	}
	if blocks != leastCluster {
		t.Errorf("after it ceased to pay, a read brought %d blocks", blocks)
	}
}
