package bench

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const workerArgument = "be-a-worker"

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, workerArgument) {
		if err := Work(context.Background(), os.Stdin, os.Stdout); err != nil {
			log.Fatal(err)
		}
		return
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	os.Exit(m.Run())
}

var firstDay = time.Date(2026, time.June, 1, 9, 0, 0, 0, time.UTC)

const fileSize = 200 << 10

// setUp makes a volume with files that do not compress, of which the last was
// written a day after the others. The real cache is in a directory of its own.
func setUp(t *testing.T, files int) (Options, *mkfs.FS) {
	t.Helper()
	fs := mkfs.New(t, mkfs.Options{Size: 32 << 20, Time: firstDay})
	for i := range files {
		if i == files-1 {
			fs.Advance(24 * time.Hour)
		}
		fs.WriteFile(fmt.Sprint("file", i), dumptest.Noise(byte(i), fileSize))
	}
	fs.Advance(time.Hour)
	fs.Sync()
	self, err := os.Executable()
	testenv.Must(t, err)
	return Options{
		Source: fs.Path, Runs: 1, Worker: []string{self, workerArgument},
		Cache: tier.Options{RAM: 64 << 20, Dir: filepath.Join(t.TempDir(), "cache")},
	}, fs
}

func measure(t *testing.T, o Options) (*Report, map[Mode]Figures) {
	t.Helper()
	r, err := Run(t.Context(), o)
	testenv.Must(t, err)
	if !r.SameArchive {
		t.Errorf("the archives differ: %+v", r)
	}
	byMode := map[Mode]Figures{}
	for _, m := range r.Modes {
		byMode[m.Mode] = m
	}
	return r, byMode
}

func wantUnproved(t *testing.T, f Figures, cause string) {
	t.Helper()
	if !strings.Contains(f.Unproved, cause) {
		t.Errorf("%s: unproved because %q, want %q", f.Mode, f.Unproved, cause)
	}
}

func entries(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*")) // The only possible error is a malformed pattern.
	return paths
}

func TestEachModeReadsFromItsOwnPlace(t *testing.T) {
	o, _ := setUp(t, 10)
	o.Runs = 2
	r, f := measure(t, o)
	const data = 10 * fileSize
	if r.DataBytes < data || r.DataBytes > data+1024 || r.ArchiveBytes < data {
		t.Errorf("%d bytes of data, an archive of %d", r.DataBytes, r.ArchiveBytes)
	}
	for mode, want := range map[Mode][4]bool{
		Uncached:      {true, false, false, false},
		Cold:          {true, false, false, true},
		WarmDisk:      {false, true, false, false},
		WarmPageCache: {false, true, false, false},
		WarmRAM:       {false, false, true, false},
	} {
		m := f[mode]
		if got := [4]bool{m.SourceBytes >= data, m.DiskHitBytes >= data, m.RAMHitBytes >= data, m.WrittenBytes >= data}; got != want {
			t.Errorf("%s: %+v", mode, m.Stats)
		}
		if len(m.Seconds) != 2 || m.Fastest > m.Median || m.Median > m.Slowest || m.PeakBytes == 0 {
			t.Errorf("%s: %+v", mode, m)
		}
		// Some hosts cannot move pages into or out of the page cache.
		if m.Unproved != "" && !strings.Contains(m.Unproved, "page cache") {
			t.Errorf("%s: %s", mode, m.Unproved)
		}
	}
	if left := entries(filepath.Dir(o.Cache.Dir)); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestFilesThatStayInThePageCacheAreNotWarmDisk(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "warmdump-test-")
	if err != nil {
		t.Skip("no /dev/shm:", err)
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "file")
	testenv.Must(t, os.WriteFile(file, make([]byte, 64<<10), 0o600))
	testenv.Must(t, pagecache.Drop(file))
	if share, _ := pagecache.Resident(file); share == 0 {
		t.Skip("/dev/shm is not a tmpfs")
	}
	if err := pagecache.Ensure("the files", dir, false, tolerance); err == nil || !strings.Contains(err.Error(), "cannot be dropped") {
		t.Errorf("got %v", err)
	}
}

func TestDataLargerThanRAM(t *testing.T) {
	o, _ := setUp(t, 30)
	o.Cache.RAM = tier.MinRAM
	_, f := measure(t, o)
	wantUnproved(t, f[WarmRAM], "do not fit in -C 4")
}

func TestTheRealCacheGivesItsBudgetAndIsLeftAlone(t *testing.T) {
	o, _ := setUp(t, 30)
	real, err := diskcache.OpenDir(o.Cache.Dir, diskcache.Options{Budget: 3 << 20})
	testenv.Must(t, err)
	real.Close()
	before := entries(o.Cache.Dir)
	_, f := measure(t, o)
	wantUnproved(t, f[WarmDisk], "do not fit in a cache of 3.0 MiB")
	wantUnproved(t, f[WarmPageCache], "do not fit in a cache of 3.0 MiB")
	if after := entries(o.Cache.Dir); !slices.Equal(before, after) {
		t.Errorf("the real cache held %v, and holds %v", before, after)
	}
}

func TestAVolumeThatTheRulesKeepCold(t *testing.T) {
	o, fs := setUp(t, 1)
	fs.WriteFile("fresh", slices.Repeat([]byte{1}, fileSize))
	fs.Unclean = true
	fs.Sync()
	r, f := measure(t, o)
	wantUnproved(t, f[WarmDisk], "of the data came from the cache")
	if !r.Live {
		t.Error("an unclean volume may be live")
	}
}

func TestIncrementalWithoutDiskTier(t *testing.T) {
	o, _ := setUp(t, 10)
	o.Level, o.Base, o.Cache.Dir = 1, firstDay.Add(12*time.Hour), ""
	r, f := measure(t, o)
	if len(f) != 1 || f[Uncached].Unproved != "" || r.ArchiveBytes < fileSize || r.ArchiveBytes > 2*fileSize {
		t.Errorf("want one file in one mode, got %+v", r)
	}
}

func TestAChangedVolumeGivesDifferentArchives(t *testing.T) {
	o, fs := setUp(t, 2)
	o.Progress = func(mode Mode, _ int) {
		if mode == WarmDisk {
			fs.WriteFile("file0", []byte("changed"))
			fs.Sync()
		}
	}
	r, err := Run(t.Context(), o)
	testenv.Must(t, err)
	if r.SameArchive {
		t.Error("the change went unnoticed")
	}
}

func TestAnInterruptedBenchRemovesItsPrivateScratchCache(t *testing.T) {
	o, _ := setUp(t, 2)
	parent := filepath.Dir(o.Cache.Dir)
	o.Cache.Dir = filepath.Join(parent, "not", "yet", "made")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Progress = func(mode Mode, _ int) {
		if mode == WarmDisk {
			info, err := os.Stat(entries(parent)[0])
			if testenv.Must(t, err); info.Mode().Perm() != 0o700 {
				t.Errorf("the scratch cache has mode %v", info.Mode())
			}
			cancel()
		}
	}
	if _, err := Run(ctx, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if left := entries(parent); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestSummaryOfAnEvenNumberOfRuns(t *testing.T) {
	f := summarise(Cold, []outcome{
		{Seconds: 9, PeakBytes: 7},
		{Seconds: 2, ArchiveBytes: 30, Stats: tier.Stats{SourceReads: 5}},
		{Seconds: 1, unproved: "why"},
		{Seconds: 4},
	})
	if f.Median != 3 || f.Fastest != 1 || f.Slowest != 9 || f.PeakBytes != 7 || f.SourceReads != 5 || f.BytesPerSecond != 10 || f.Unproved != "why" {
		t.Errorf("%+v", f)
	}
}
