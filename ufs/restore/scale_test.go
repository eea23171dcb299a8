package restore_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestDeepTreeInFewDescriptors(t *testing.T) {
	depth := testenv.Scale(1500, 10_000)
	shuffled := rand.New(rand.NewPCG(1, 2)).Perm(depth)
	nodes := make([]node, 2*depth)
	for i, j := range shuffled {
		entries := []ufs.DirEntry{name("f", ufs.Ino(2+depth+j)), name("d", ufs.Ino(3+i))}
		if i == depth-1 {
			entries = entries[:1]
		}
		nodes[i], nodes[depth+j] = dir(ufs.Ino(2+i), entries...), file(ufs.Ino(2+depth+j), strconv.Itoa(i))
	}
	archive := full(t, nodes...)

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(512, limit.Cur), Max: limit.Max}))
	o := extract(t, archive)
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	out := o.succeeds().dir

	// A path to the bottom would be too long, so each level in turn is moved to the top and checked there.
	for i := range depth {
		if data, err := os.ReadFile(filepath.Join(out, "f")); string(data) != strconv.Itoa(i) {
			t.Fatalf("depth %d holds %q: %v", i, data, err)
		}
		if i < depth-1 {
			must(t, os.Rename(filepath.Join(out, "d"), out+".next"), os.RemoveAll(out), os.Rename(out+".next", out))
		}
	}
}

func TestHugeDirectory(t *testing.T) {
	count := testenv.Scale(3000, 1_000_000)
	nodes, entries := make([]node, 1, 1+count), make([]ufs.DirEntry, count)
	for i := range count {
		entries[i] = name(strconv.Itoa(i), ufs.Ino(3+i))
		nodes = append(nodes, file(ufs.Ino(3+i), ""))
	}
	nodes[0] = dir(2, entries...)
	var o outcome
	out := t.TempDir()
	result, err := restore.Restore(t.Context(), o.options(full(t, nodes...)), restore.Target{Dir: out})
	must(t, err)
	if names, _ := os.ReadDir(out); len(names) != count || result.Files != int64(count) {
		t.Errorf("%d names and %s, want %d", len(names), result, count)
	}
}
