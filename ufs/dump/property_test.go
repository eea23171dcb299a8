package dump_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// TestOneArchiveInEveryConfiguration requires that each dump has the same bytes as one without
// a cache, and that each chain restores to the volume's tree.
func TestOneArchiveInEveryConfiguration(t *testing.T) {
	defaults := map[string]string{"rapid.checks": fmt.Sprint(testenv.Scale(6, 200)), "rapid.seed": "1", "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		must(t, flag.Set(name, value))
	}
	var hits, dumps int64
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(trial{t, rt})
		for range rapid.IntRange(4, 8).Draw(rt, "nights") {
			event := rapid.SampledFrom(events).Draw(rt, "event")
			rt.Log(event.name)
			event.happen(w)
			w.dump(rapid.SampledFrom([]int{0, 1, 0, 2, 3, 9}).Draw(rt, "level"))
		}
		hits, dumps = hits+w.hits, dumps+w.dumps
	})
	if t.Logf("%d dumps, with %d bytes of disk hits", dumps, hits); hits == 0 {
		t.Error("the cache was never used")
	}
}

// trial adapts one case of the property test for helpers that take a testing.TB.
type trial struct {
	testing.TB
	rt *rapid.T
}

func (t trial) Error(args ...any)                 { t.rt.Error(args...) }
func (t trial) Errorf(format string, args ...any) { t.rt.Errorf(format, args...) }
func (t trial) Fatal(args ...any)                 { t.rt.Fatal(args...) }
func (t trial) Fatalf(format string, args ...any) { t.rt.Fatalf(format, args...) }
func (t trial) Cleanup(clean func())              { t.rt.Cleanup(clean) }

func (t trial) TempDir() string {
	dir := t.TB.TempDir()
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// world is a host, and the clones of one volume that take turns under its name.
type world struct {
	trial
	host    *dumptest.Host
	options mkfs.Options
	volume  *mkfs.FS
	others  []*mkfs.FS
	random  *rand.Rand
	// oldCache has the cache's files as they once were.
	oldCache    map[string][]byte
	hits, dumps int64
}

func pick[T any](t trial, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t.rt, label)
}

func newWorld(t trial) *world {
	o := mkfs.Options{
		Size:         8 << 20,
		Version:      pick(t, "version", 2, 1),
		Order:        pick[binary.ByteOrder](t, "order", binary.LittleEndian, binary.BigEndian),
		BlockSize:    pick(t, "block", 8192, 4096, 16384, 65536),
		WholeSeconds: pick(t, "whole seconds", false, false, false, true),
		Generations:  pick(t, "generations", true, false),
		SoftUpdates:  pick(t, "soft updates", true, false),
		Time:         start,
	}
	o.FragSize = o.BlockSize / pick(t, "fragments", 8, 2, 1)
	if o.Version == 2 {
		o.CheckHashes = pick(t, "check-hashes", true, false)
	} else {
		dialect := pick(t, "dialect", "4.4BSD", "4.2BSD", "Darwin")
		o.Old, o.Darwin = dialect == "4.2BSD", dialect == "Darwin"
	}
	w := &world{trial: t, host: dumptest.NewHost(t), options: o, volume: mkfs.New(t, o)}
	w.random = rand.New(rand.NewPCG(rapid.Uint64().Draw(t.rt, "seed"), 0))
	w.churn()
	w.dump(0)
	return w
}

func (w *world) dump(level int) {
	w.host.Cache.RAM = pick[int64](w.trial, "RAM", 64<<20, 4<<20, 9<<20)
	w.host.Cache.Budget = pick[int64](w.trial, "budget", 1<<30, 1<<30, 1<<30, 4<<20, 1<<20)
	w.hits += w.host.Dump(w.volume.Path, level).Loses(0).DiskHitBytes
	w.dumps++
	w.host.Restores(ufstest.ReadImage(w, w.volume.Path))
}

type event struct {
	name   string
	happen func(*world)
}

var events = []event{
	{"a day's changes", (*world).churn},
	{"flipped bits in the cache", (*world).flipBits},
	{"a file written twice in one tick", (*world).writeTwice},
	{"another clone's turn", (*world).switchClone},
	{"a rollback, then other changes", func(w *world) { w.switchClone(); w.churn() }},
	{"a large file overwritten under its inode", (*world).swap},
	{"a crash, or a clean unmount after one", func(w *world) { w.volume.Unclean = !w.volume.Unclean; w.churn() }},
	{"a cache file cut, lost or outdated", func(w *world) { w.churn(); w.spoilFile() }},
	{"nothing", func(*world) {}},
}

// churn makes a day's changes. It sometimes keeps a clone of the volume and the cache's files from before them.
func (w *world) churn() {
	if len(w.others) == 0 || w.random.IntN(3) == 0 {
		clone, err := mkfs.Open(dumptest.Copy(w, w.volume.Path, filepath.Join(w.TempDir(), "clone.img")), w.options)
		must(w, err)
		w.Cleanup(func() { _ = clone.Close() })
		w.others, w.oldCache = append(w.others, clone), w.cacheFiles()
	}
	workload.Churn(w.volume, w.random)
}

func (w *world) switchClone() {
	other := &w.others[w.random.IntN(len(w.others))]
	(*other).Now = w.volume.Now // All clones share one clock.
	w.volume, *other = *other, w.volume
}

func (w *world) noise(size int) []byte { return noise(byte(w.random.Uint32()), size) }

func (w *world) settle() {
	w.volume.Advance(time.Hour)
	w.volume.Sync()
}

func (w *world) writeTwice() {
	v := w.volume
	file := v.WriteFile(fmt.Sprint("twice", v.Now.Unix()), w.noise(5000))
	v.Sync()
	w.dump(0)
	file.Overwrite(w.noise(5000), 0)
	w.settle()
}

// swap removes the file afterwards, since only a level 0 promises to see such a change.
func (w *world) swap() {
	if w.volume.Free() < 2<<20 {
		return
	}
	file := w.volume.WriteFile("swap", w.noise(1<<20))
	w.settle()
	w.dump(0)
	file.Overwrite(w.noise(100), w.random.Int64N(1<<20-100))
	w.settle()
	w.dump(0)
	w.volume.Remove("swap")
	w.settle()
}

func (w *world) cacheFiles() map[string][]byte {
	files := map[string][]byte{}
	for _, path := range w.cachePaths() {
		files[path] = testenv.ReadFile(w, path)
	}
	return files
}

func (w *world) cachePaths() []string {
	entries, _ := os.ReadDir(w.host.Cache.Dir) // The directory does not exist before the first dump.
	var paths []string
	for _, e := range entries {
		if e.Name() != "CACHEDIR.TAG" {
			paths = append(paths, filepath.Join(w.host.Cache.Dir, e.Name()))
		}
	}
	return paths
}

// flipBits spoils a few of one file's bytes that are not padding.
func (w *world) flipBits() {
	path := pick(w.trial, "file", w.cachePaths()...)
	data := w.cacheFiles()[path]
	for left, tries := 8, 0; left > 0 && tries < len(data); tries++ {
		if at := w.random.IntN(len(data)); data[at] != 0 {
			data[at] ^= 1 << w.random.IntN(8)
			left--
		}
	}
	must(w, os.WriteFile(path, data, 0o600))
}

func (w *world) spoilFile() {
	path := pick(w.trial, "file", w.cachePaths()...)
	data := w.cacheFiles()[path]
	switch at := w.random.IntN(len(data) + 1); pick(w.trial, "fault", "outdated", "cut", "zeroed", "lost") {
	case "outdated":
		data = w.oldCache[path]
	case "cut":
		data = data[:at]
	case "zeroed":
		clear(data[at/4096*4096 : min(at+4096, len(data))])
	case "lost":
		must(w, os.Remove(path))
		return
	}
	must(w, os.WriteFile(path, data, 0o600))
}
