package dumptest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// Slowdisk is the path of the program that serves images with bad sectors.
type Slowdisk string

// BuildSlowdisk builds cmd/slowdisk in the test's temporary directory.
func BuildSlowdisk(t testing.TB) Slowdisk {
	t.Helper()
	testenv.FUSE(t)
	path := filepath.Join(t.TempDir(), "slowdisk")
	testenv.Must(t, testenv.Build(t.Context(), "slowdisk", path))
	return Slowdisk(path)
}

// Serve presents an image as a disk on which reads of the range bad fail, until stop is called or the test ends.
// The image has the same identity under every such mount.
func (s Slowdisk) Serve(t testing.TB, image string, bad ufs.Extent) (disk string, stop func()) {
	t.Helper()
	dir := t.TempDir()
	server := exec.Command(string(s), "-profile", "none", "-bad", fmt.Sprintf("%d:%d", bad.Offset, bad.Length), image, dir)
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	testenv.Must(t, server.Start())
	go func() { _ = server.Wait() }() // Once this has returned, sending a signal fails.
	stop = func() {
		// The signal is repeated because the server cannot exit while its mount is busy.
		testenv.Await(t, "slowdisk to exit", func() bool { return server.Process.Signal(syscall.SIGTERM) != nil })
	}
	t.Cleanup(stop)
	disk = filepath.Join(dir, "disk")
	testenv.Await(t, "slowdisk's mount", func() bool {
		if server.Process.Signal(syscall.Signal(0)) != nil {
			t.Fatal("slowdisk has exited without mounting")
		}
		_, err := os.Stat(disk)
		return err == nil
	})
	return disk, stop
}
