package mount

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const nestedDirs = 6 + 6*6

// nestedImage makes two levels of directories with 12 files in each. The entries are in random order.
func nestedImage(t *testing.T) (image *mkfs.FS, names []string) {
	image = mkfs.New(t, mkfs.Options{Size: 32 << 20})
	random, data := rand.New(rand.NewPCG(1, 2)), dumptest.Noise(1, 32<<10)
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

func nestedTree(t *testing.T) *tree {
	image, _ := nestedImage(t)
	target, err := locate.Open(t.Context(), locate.Request{Operand: image.Path})
	must(t, err)
	t.Cleanup(func() { _ = target.Close() })
	tree, err := openTree(t.Context(), target, Options{Cache: tier.Open(tier.Options{RAM: 16 << 20})})
	must(t, err)
	t.Cleanup(tree.close)
	return tree
}

// walker imitates a program that reads a tree, and runs the read-ahead after each file.
type walker struct {
	t                             *testing.T
	tree                          *tree
	sorts, filesFirst, neverLists bool
	prefetched                    map[ufs.Ino]bool
	files, hits, batches          int
}

func (w *walker) walk(ino ufs.Ino) {
	ctx := w.t.Context()
	if !w.neverLists {
		w.tree.noteListing(ino)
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
		if w.files++; w.prefetched[e.ino] {
			w.hits++
		}
		w.tree.walk.follow(ctx, fileStart{file: e.ino, dir: ino})
		batch := w.tree.walk.refill(ctx)
		w.batches += min(len(batch), 1)
		for _, r := range batch {
			w.prefetched[r.Inode.Ino] = true
		}
	}
}

func TestWalksArePrefetched(t *testing.T) {
	for name, w := range map[string]walker{"tar": {}, "sorted": {sorts: true}, "rsync": {sorts: true, filesFirst: true}, "os.walk": {filesFirst: true}} {
		w.t, w.tree, w.prefetched = t, nestedTree(t), map[ufs.Ino]bool{}
		if w.walk(ufs.RootIno); w.hits < w.files*95/100 || w.batches > 16 {
			t.Errorf("%s: %d of %d files were prefetched, in %d batches", name, w.hits, w.files, w.batches)
		}
	}
}

func TestHardLinkDoesNotMoveThePlan(t *testing.T) {
	w := nestedTree(t).walk
	w.plan.files = map[ufs.Ino]plannedFile{9: {start: 1<<20 - minCost, end: 1 << 20}}
	link := nodeOf(&ufs.Inode{Attr: ufs.Attr{Ino: 9, Mode: ufs.TypeFile, Links: 2}}, 5)
	if w.follow(t.Context(), fileStart{file: link.ino(), dir: link.parent()}); w.plan.reached != 0 {
		t.Errorf("the walk jumped to %d", w.plan.reached)
	}
}

func TestPlanStaysWithinWhatWasListed(t *testing.T) {
	w := walker{t: t, tree: nestedTree(t), prefetched: map[ufs.Ino]bool{}, neverLists: true}
	if w.walk(ufs.RootIno); len(w.prefetched) > 0 {
		t.Errorf("%d files were planned for a program that lists nothing", len(w.prefetched))
	}

	w = walker{t: t, tree: nestedTree(t), prefetched: map[ufs.Ino]bool{}}
	root, err := w.tree.directory(t.Context(), ufs.RootIno)
	must(t, err)
	subtree, _ := root.lookup("3")
	if w.walk(subtree.ino); w.hits == 0 || len(w.prefetched) != w.hits {
		t.Errorf("%d files were planned, and %d of them read", len(w.prefetched), w.hits)
	}
}

func TestListingsStartADirectorySweep(t *testing.T) {
	tree := nestedTree(t)
	dirs := slices.Collect(tree.volume.Dirs.All())
	for i, ino := range dirs[:sweepAfterMisses] {
		if len(tree.walk.dueBands) > 0 {
			t.Fatalf("a sweep was due after %d directories", i)
		}
		tree.noteListing(ino)
	}
	if len(tree.walk.dueBands) != 1 {
		t.Fatal("no sweep is due")
	}
	tree.walk.sweep(t.Context(), <-tree.walk.dueBands)
	for _, ino := range dirs {
		if _, ok := tree.cachedDirectory(ino); !ok {
			t.Errorf("directory %d was not read", ino)
		}
	}
}

func TestSequentialReadAheadGrows(t *testing.T) {
	const maxAhead = 8 << 20
	var s sequentialReadAhead
	var ahead [2]int64
	for offset := int64(0); offset < 16<<20; offset += blockSize {
		for i := range ahead { // Two readers go through one file, between scattered reads.
			base := int64(i) << 30
			if from, to, _ := s.noteRead(5, base+offset, blockSize, maxAhead); from < to {
				if ahead[i] != 0 && from != ahead[i] || to-base-offset-blockSize > maxAhead {
					t.Fatalf("at %d: asked for %d to %d after %d", offset, from, to, ahead[i])
				}
				ahead[i] = to
			}
		}
		if from, to, _ := s.noteRead(5, 1<<40+offset*100, 4096, maxAhead); from < to {
			t.Fatal("a scattered read caused read-ahead")
		}
	}
	if ahead[0] < 20<<20 || ahead[1] < 1<<30+20<<20 {
		t.Errorf("reading ahead ended at %v", ahead)
	}
}

func TestClustersAdapt(t *testing.T) {
	c := clusterReadAhead{maxBlocks: regionBlocks, regions: agingMap[int64, region]{limit: 1 << 30}}
	for region := range int64(20) {
		if around := c.noteRead(region*regionBlocks+5, false); len(around) != minClusterBlocks || !slices.Contains(around, region*regionBlocks+5) {
			t.Fatalf("a lone read brought %v", around)
		}
	}
	for n := range int64(4 * regionBlocks) {
		if around := c.noteRead(100*regionBlocks+n, true); len(around) > 0 {
			t.Fatalf("a sequential read brought %v", around)
		}
	}
	var reads, blocks int
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(2 * regionBlocks) {
		around := c.noteRead(1000*regionBlocks+int64(n), false)
		reads, blocks = reads+min(len(around), 1), blocks+len(around)
	}
	if reads > blocks/4 || blocks != 2*regionBlocks {
		t.Errorf("two busy regions took %d reads of %d blocks", reads, blocks)
	}

	if around := c.noteRead(2000*regionBlocks, true); len(around) != regionBlocks {
		t.Errorf("while guesses are accurate, a read brought %d blocks", len(around))
	}
	for region := range int64(20) {
		blocks = len(c.noteRead((3000+region)*regionBlocks, false))
	}
	if blocks != minClusterBlocks {
		t.Errorf("after many wrong guesses, a read brought %d blocks", blocks)
	}
}
