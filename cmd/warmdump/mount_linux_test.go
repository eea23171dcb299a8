package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// whileMounted runs use while dir/mnt is mounted, and ends the mount with a signal.
func whileMounted(t *testing.T, dir string, end os.Signal, use func(mnt string), args ...string) {
	t.Helper()
	testenv.FUSE(t)
	mnt := filepath.Join(dir, "mnt")
	testenv.Must(t, os.MkdirAll(mnt, 0o700))
	fusermount := testenv.Tool(t, "fusermount3")
	defer func() {
		if exec.Command(fusermount, "-uz", mnt).Run() == nil {
			t.Error("it was still mounted")
		}
	}()
	cmd := warmdump(t, dir, append(append([]string{"mount", "--stats=stats.json"}, args...), "mnt")...)
	w := watch(t, cmd)
	w.await("warmdump: serving ")
	use(mnt)
	testenv.Must(t, cmd.Process.Signal(end))
	w.exit(0)
}

func TestMountAndDumpWarmEachOther(t *testing.T) {
	series := ufstest.Nights(t, "tricky")
	want := series.Manifest()
	// Files of 10 MB and more are skipped, since they are sparse and hold hundreds of MiB of holes.
	readFiles := func(mnt string) {
		for _, row := range want {
			if row.Type == "f" && !strings.Contains(row.Path, `\`) && len(row.Size) < 8 {
				if _, err := os.ReadFile(filepath.Join(mnt, row.Path)); err != nil {
					t.Error(err)
				}
			}
		}
	}
	mount := func(dir string) { whileMounted(t, dir, syscall.SIGTERM, readFiles, series.Image) }
	dump := func(dir string) {
		succeed(t, warmdump(t, dir, "dump", "-0af", "archive", "--stats=stats.json", series.Image))
	}
	for name, runs := range map[string][2]func(string){"mount, dump": {mount, dump}, "dump, mount": {dump, mount}} {
		dir := t.TempDir()
		runs[0](dir)
		// A raw mount of the same image must not evict the image's cached files.
		whileMounted(t, dir, syscall.SIGTERM, func(string) {}, "--raw", series.Image)
		runs[1](dir)
		if stats := readStats(t, dir); stats.DiskHitBytes < 3<<20 {
			t.Errorf("%s: %+v", name, stats)
		}
	}
}

func TestMountRaw(t *testing.T) {
	dir, data := t.TempDir(), bytes.Repeat([]byte("no volume\n"), 50000)
	for _, name := range []string{"monday", "copy"} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		whileMounted(t, dir, syscall.SIGINT, func(mnt string) {
			if got, err := os.ReadFile(filepath.Join(mnt, "disk")); err != nil || !bytes.Equal(got, data) {
				t.Errorf("got %d bytes, %v", len(got), err)
			}
		}, "--raw", "-U", "my disk", "--source-version", "1", name)
		if stats := readStats(t, dir); stats.Status != "ok" || stats.Name != `my\040disk` || (stats.SourceBytes == 0) != (name == "copy") {
			t.Errorf("%s: %+v", name, stats)
		}
	}
}
