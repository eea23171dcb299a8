package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
)

const local = "local"

var (
	models  = []string{"hdd", "cloud"}
	devices = []string{"hdd", "cloud", local}
)

// device is an image as it is read from the local disk or through a modelled disk.
type device struct {
	path string
	// counters is the file in which a modelled disk counts its reads. It is empty for the local disk.
	counters string
}

// attach puts an image on a kind of device until the trial ends.
func (t *trial) attach(image, kind string) device {
	if kind == local {
		return device{path: image}
	}
	// The real disk behind the model should add no time, so the image is kept in RAM. The large images do not all fit.
	if !isLarge(t.volume) {
		t.load(image)
	}
	dir := t.path(kind)
	t.serve(dir, "slowdisk", "-profile", kind, image, dir)
	return device{path: filepath.Join(dir, "disk"), counters: filepath.Join(dir, "stats")}
}

// reset zeroes a modelled disk's counters, or drops a local image from the page cache.
func (t *trial) reset(d device) {
	if d.counters != "" {
		t.check(os.WriteFile(d.counters, []byte("\n"), 0))
	} else if d.path != "" {
		t.drop(d.path)
	}
}

func (t *trial) bytesRead(d device) int64 {
	var counters struct{ Bytes int64 }
	if d.counters != "" {
		t.check(report.ReadJSON(d.counters, &counters))
	}
	return counters.Bytes
}

func (t *trial) load(path string) { t.check(pagecache.Load(path)) }

// drop takes files out of the page cache, and fails if they stay there.
func (t *trial) drop(path string) {
	if err := pagecache.Ensure(path, path, false, 0.05); err != nil {
		t.check(fmt.Errorf("%w; -work must be on a disk", err))
	}
}

// serve starts a FUSE server, and waits for its mount on dir. It lasts until stop is called or the trial ends.
func (t *trial) serve(dir string, args ...string) (stop func() error) {
	t.check(os.MkdirAll(dir, 0o755))
	// A signal does not stop the server, so that its readers can end first.
	ctx, kill := context.WithCancel(context.WithoutCancel(t.ctx))
	var exit error
	ended := make(chan struct{})
	go func() {
		_, exit = t.exec(ctx, args)
		close(ended)
	}()
	stop = sync.OnceValue(func() error {
		defer kill()
		if !mounted(dir) {
			kill()
		}
		// The unmount is lazy because the kernel releases a loop device's file asynchronously. A failure shows below.
		_ = exec.Command("fusermount3", "-uz", dir).Run()
		defer time.AfterFunc(stopTimeout, kill).Stop()
		<-ended
		if mounted(dir) {
			exit = errors.Join(exit, exec.Command("fusermount3", "-uz", dir).Run())
		}
		return exit
	})
	t.cleanUp(stop)
	for deadline := time.After(commandTimeout); !mounted(dir); {
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		case <-t.ctx.Done():
		}
		t.check(fmt.Errorf("%s mounted nothing", args[0]))
	}
	return stop
}

// mounted reports whether dir is a mount point. It sends the file system no request, so it works after the server has died.
func mounted(dir string) bool {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &st)
	return err == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// openLoop returns a new read-only loop device over a file, which therefore starts with an empty page cache. The kernel
// removes the device once it is closed, even after a crash.
func (t *trial) openLoop(path string) *os.File {
	backing := t.open(path, os.O_RDONLY)
	defer backing.Close()
	control := t.open("/dev/loop-control", os.O_RDONLY)
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_READ_ONLY | unix.LO_FLAGS_AUTOCLEAR}}
	for {
		free, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		t.check(os.NewSyscallError("finding a loop device", err))
		loop := t.open(fmt.Sprintf("/dev/loop%d", free), os.O_RDONLY)
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return loop
		}
		_ = loop.Close()
		if !errors.Is(err, unix.EBUSY) { // EBUSY means that another process took the device first.
			t.check(os.NewSyscallError("setting up "+loop.Name(), err))
		}
	}
}
