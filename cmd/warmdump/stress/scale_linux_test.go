package stress

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// peakMemory returns the largest resident set so far, or 0 once the process has exited. It does not use getrusage(2),
// whose figure for a child starts from that of the test process.
func (p *process) peakMemory() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}

// finishMeasured finishes the dump and checks its archive. It also returns the peak memory seen before the exit.
func (d *runningDump) finishMeasured(v reference) (o outcome, peak int64) {
	d.t.Helper()
	stop := watchPeak(d.t, d.peakMemory)
	return d.finishAndCompare(v), stop()
}

// memoryBound is the promised bound on memory, for a volume without a huge directory.
func memoryBound(ramMiB, inodes int64) int64 { return (ramMiB+64)*mib + 32*inodes }

func checkMemory(t *testing.T, what string, peak, limit int64) {
	t.Helper()
	t.Logf("%s: peak %d MiB of %d allowed", what, peak/mib, limit/mib)
	if peak == 0 || peak > limit {
		t.Errorf("%s: the peak memory is out of bounds", what)
	}
}

func TestManyInodes(t *testing.T) {
	longOnly(t)
	cpu := map[string][]time.Duration{}
	for _, files := range []int{1_000_000, 10_000_000} {
		t.Run(fmt.Sprint(files), func(t *testing.T) {
			fs := crowdedVolume(t, files)
			sites := map[int64]*site{16: newSite(t), 256: newSite(t)}
			tonight := func() string { return "--date=" + fs.Now.Format(time.RFC3339) }
			measure := func(name string, v reference, ramMiB int64, flags ...string) outcome {
				must(t, pagecache.Drop(v.image)) // A dump reads far ahead only if its source is cold.
				d := sites[ramMiB].startDump(v.image, append(flags, "-C", fmt.Sprint(ramMiB), tonight())...)
				o, peak := d.finishMeasured(v)
				name = fmt.Sprintf("-C %d, %s", ramMiB, name)
				cpu[name] = append(cpu[name], o.cpu)
				checkMemory(t, fmt.Sprintf("%s, %.1f s of CPU", name, o.cpu.Seconds()), peak, memoryBound(ramMiB, int64(files)))
				return o
			}
			full := sites[256].reference(fs.Path, tonight())
			for ramMiB := range sites {
				measure("cold", full, ramMiB, "-0u")
				if o := measure("rerun", full, ramMiB); o.DiskHits < int64(files) {
					t.Errorf("the rerun hit only %d times", o.DiskHits)
				}
			}
			crowdedNight(fs, files, seeded(1))
			changes := sites[256].reference(fs.Path, "-1", tonight())
			if changes.want.size > full.want.size/10 {
				t.Fatalf("the next night's dump has %d bytes", changes.want.size)
			}
			for ramMiB := range sites {
				measure("next night", changes, ramMiB, "-1u")
			}
		})
	}
	for name, times := range cpu {
		if len(times) == 2 && times[1] > 20*times[0] {
			t.Errorf("%s: ten times the inodes took %v after %v", name, times[1], times[0])
		}
	}
}

func TestMillionObjectsOpenQuickly(t *testing.T) {
	longOnly(t)
	const files = 1_100_000
	s := newSite(t)
	v := s.reference(crowdedVolume(t, files).Path)
	open := func(when string) {
		began := time.Now()
		dir, err := diskcache.OpenDir(s.cache, diskcache.Options{Warn: func(line string) { t.Error(line) }})
		must(t, err)
		defer dir.Close()
		volume := dir.Volume(v.image)
		defer volume.Close()
		root := make([]diskcache.Entry, 1)
		volume.Lookup([]diskcache.Key{{Object: 2}}, root)
		reads := []diskcache.Read{{Entry: root[0], Into: make([]byte, root[0].Length)}}
		volume.Read(reads)
		took := time.Since(began)

		shown := s.show(v.image)
		t.Logf("%s: %d objects, first hit after %v", when, shown.Objects, took)
		if !reads[0].OK || shown.Objects < 1_000_000 || took > time.Second {
			t.Errorf("%s: too slow, or too little is cached (hit: %t)", when, reads[0].OK)
		}
	}

	d := s.startDump(v.image, "-C", "16")
	d.advance(v.want.size / 100 * 98)
	d.kill()
	open("after a kill")
	s.dumpAndCompare(v)
	open("after a whole dump")
}

func TestStalledOutputHoldsMemoryFlat(t *testing.T) {
	longOnly(t)
	s := newSite(t)
	aged, _ := agedVolume(t, 1)
	for _, c := range []struct {
		name, image string
		inodes      int64
	}{{"aged", aged, 0}, {"tiny files", crowdedVolume(t, 600_000).Path, 600_000}} {
		v := s.reference(c.image)
		for _, ramMiB := range []int64{16, 256} {
			must(t, pagecache.Drop(v.image)) // A dump reads far ahead only if its source is cold.
			d := s.startDump(v.image, "--refresh", "-C", fmt.Sprint(ramMiB))
			d.advance(v.want.size / 10)
			time.Sleep(10 * time.Second) // The window fills in this time.
			before := d.peakMemory()
			time.Sleep(10 * time.Second)
			grown := d.peakMemory() - before
			_, peak := d.finishMeasured(v)
			checkMemory(t, fmt.Sprintf("%s, -C %d, grew by %d KiB in the stall", c.name, ramMiB, grown>>10), peak, memoryBound(ramMiB, c.inodes))
			if grown > 2*mib {
				t.Error("memory grew during the stall")
			}
		}
	}
}

// roundTrip dumps cold and warm, verifies the archive against the volume, and restores it.
func (s *site) roundTrip(fs *mkfs.FS, memory int64) (restored string) {
	s.t.Helper()
	v := s.reference(fs.Path)
	for _, name := range []string{"cold", "warm"} {
		o, peak := s.startDump(v.image, "-C", "16").finishMeasured(v)
		if testenv.Long() {
			checkMemory(s.t, fmt.Sprintf("-C 16, %s, %.1f s of CPU", name, o.cpu.Seconds()), peak, memory)
		}
	}
	s.run("dump", "-f", "archive", v.image)
	s.run("verify", "--source", v.image, "archive")
	s.run("restore", "--to", "restored", "archive")
	return filepath.Join(s.dir, "restored")
}

func wantContents(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes that are not the %d wanted: %v", path, len(got), len(want), err)
	}
}

func TestVolumePast4TiB(t *testing.T) {
	longOnly(t)
	s, r := newSite(t), seeded(1)
	fs := mkfs.New(t, mkfs.Options{Size: 5 << 40, BlockSize: 8192, FragSize: 1024, CheckHashes: true})
	contents := map[string][]byte{}
	var farthest int64
	for i := range 200 {
		fs.Group = i * (fs.Super.Groups - 1) / 199
		name := fmt.Sprint(i, "/file")
		contents[name] = noise(r, 1+r.IntN(300<<10))
		fs.Mkdir(fmt.Sprint(i))
		runs, _ := fs.WriteFile(name, contents[name]).Map()
		farthest = max(farthest, runs[0].Offset)
	}
	settle(fs)
	t.Logf("%d groups, %d inodes, the last file at fragment %d", fs.Super.Groups, fs.Super.Inodes(), farthest/1024)
	if farthest/1024 < 1<<32 {
		t.Fatal("no fragment number needs more than 32 bits")
	}
	restored := s.roundTrip(fs, memoryBound(16, fs.Super.Inodes()))
	for name, want := range contents {
		wantContents(t, filepath.Join(restored, name), want)
	}
}

func TestHugeDirectory(t *testing.T) {
	s, entries := newSite(t), testenv.Scale(5000, 1_000_000)
	fs := mkfs.New(t, mkfs.Options{Size: int64(entries)*1024 + 16*mib, Inodes: int64(entries) + 100})
	dir, name := fs.Mkdir("huge"), func(i int) string { return fmt.Sprintf("message-%016d", i) }
	for i := range entries {
		if file := dir.WriteFile(name(i), nil); i%1000 == 0 {
			file.Append([]byte(name(i)))
		}
	}
	settle(fs)
	restored := filepath.Join(s.roundTrip(fs, memoryBound(16, int64(entries))), "huge")
	found, err := os.ReadDir(restored)
	if err != nil || len(found) != entries {
		t.Fatalf("%d entries came back, of %d: %v", len(found), entries, err)
	}
	for i, e := range found {
		if e.Name() != name(i) {
			t.Fatalf("entry %d is %q", i, e.Name())
		}
		if i%1000 == 0 {
			wantContents(t, filepath.Join(restored, name(i)), []byte(name(i)))
		}
	}
}

func TestDeepTree(t *testing.T) {
	s, depth := newSite(t), testenv.Scale(600, 10_000)
	fs := mkfs.New(t, mkfs.Options{Size: int64(depth)*16384 + 16*mib})
	dir := fs.Node
	for i := range depth {
		dir = dir.Mkdir("directory")
		dir.WriteFile("file", fmt.Append(nil, i))
	}
	settle(fs)
	top := s.roundTrip(fs, memoryBound(16, 2*int64(depth)))
	// A path to the bottom would be too long, so each level in turn is moved to the top and checked there.
	for i := range depth {
		must(t, os.Rename(filepath.Join(top, "directory"), top+".next"), os.RemoveAll(top), os.Rename(top+".next", top))
		wantContents(t, filepath.Join(top, "file"), fmt.Append(nil, i))
	}
}
