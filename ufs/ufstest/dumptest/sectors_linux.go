package dumptest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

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
	if out, err := exec.Command(testenv.Tool(t, "go"), "build", "-buildvcs=false", "-o", path, "github.com/warmdump/warmdump/cmd/slowdisk").CombinedOutput(); err != nil {
		t.Fatalf("building slowdisk: %v\n%s", err, out)
	}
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
	ended := make(chan struct{}, 1)
	go func() {
		_ = server.Wait() // Death by a signal is expected.
		ended <- struct{}{}
	}()
	stop = sync.OnceFunc(func() {
		for range 1200 { // The server cannot exit while its mount is busy.
			_ = server.Process.Signal(syscall.SIGTERM)
			select {
			case <-ended:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
		t.Error("slowdisk does not end")
	})
	t.Cleanup(stop)
	disk = filepath.Join(dir, "disk")
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(disk); err == nil {
			return disk, stop
		} else if len(ended) > 0 || time.Now().After(deadline) {
			t.Fatalf("slowdisk does not start: %v", err)
		}
	}
}
