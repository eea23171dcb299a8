package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/bench/pagecache"
)

const local = "local"

var (
	models  = []string{"hdd", "cloud"}
	devices = []string{"hdd", "cloud", local}
)

// device is an image as it is read from the local disk or through a model.
type device struct {
	path string
	// stats is a model's file of counters.
	stats string
}

// attach puts an image on a kind of device until the trial ends.
func (t *trial) attach(image, kind string) (*device, error) {
	if kind == local {
		return &device{path: image}, nil
	}
	// The real disk behind the model should add nothing. The large images do not all fit.
	if !isLarge(t.volume) {
		if err := pagecache.Load(image); err != nil {
			return nil, err
		}
	}
	dir := t.path(kind)
	_, err := t.serve(dir, "slowdisk", "-profile", kind, image, dir)
	return &device{path: filepath.Join(dir, "disk"), stats: filepath.Join(dir, "stats")}, err
}

// reset empties the caches between the device and its reader.
func (d *device) reset() error {
	switch {
	case d == nil:
		return nil
	case d.stats == "":
		return drop(d.path)
	}
	return os.WriteFile(d.stats, []byte("\n"), 0)
}

func (d *device) bytesRead() (int64, error) {
	if d == nil || d.stats == "" {
		return 0, nil
	}
	var counters struct{ Bytes int64 }
	text, err := os.ReadFile(d.stats)
	if err == nil {
		err = json.Unmarshal(text, &counters)
	}
	return counters.Bytes, err
}

// drop takes files out of the page cache, and makes sure of it.
func drop(path string) error {
	if err := pagecache.Drop(path); err != nil {
		return err
	}
	share, err := pagecache.Resident(path)
	if err == nil && share > 0.05 {
		err = fmt.Errorf("%.0f%% of %s stays in the page cache; -work must be on a disk", 100*share, path)
	}
	return err
}

// serve starts a FUSE server, and waits for its mount on dir. It lasts until stop
// is called or the trial ends.
func (t *trial) serve(dir string, args ...string) (stop func() error, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	// A server outlives a signal, so that those who read from it can end first.
	ctx, kill := context.WithCancel(context.WithoutCancel(t.ctx))
	cmd, messages := t.command(ctx, args)
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	var exit error
	ended := make(chan struct{})
	go func() {
		exit = cmd.Wait()
		close(ended)
	}()
	stop = sync.OnceValue(func() error {
		defer kill()
		if !mounted(dir) {
			kill()
		}
		// Lazily, since the kernel lets go of a loop device's file in its own time.
		_ = exec.Command("fusermount3", "-uz", dir).Run() // the check below tells
		defer time.AfterFunc(grace, kill).Stop()
		<-ended
		if mounted(dir) {
			exit = errors.Join(exit, exec.Command("fusermount3", "-uz", dir).Run())
		}
		if exit != nil {
			return failure(args, exit, messages)
		}
		return nil
	})
	t.undo = append(t.undo, stop)
	for deadline := time.After(patience); !mounted(dir); {
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		case <-t.ctx.Done():
		}
		return nil, fmt.Errorf("%s mounted nothing", args[0])
	}
	return stop, nil
}

// mounted sends the file system no request, so it works on one that is dead.
func mounted(dir string) bool {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &st)
	return err == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// withLoop gives use a new, read-only loop device over a file, and so an empty
// page cache. The kernel takes it away once it is closed, even after a crash.
func withLoop(path string, use func(device string) error) error {
	backing, err := os.Open(path)
	if err != nil {
		return err
	}
	defer backing.Close()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_READ_ONLY | unix.LO_FLAGS_AUTOCLEAR}}
	for {
		free, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return os.NewSyscallError("finding a loop device", err)
		}
		loop, err := os.Open(fmt.Sprintf("/dev/loop%d", free))
		if err != nil {
			return err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return errors.Join(use(loop.Name()), loop.Close())
		}
		_ = loop.Close()
		if !errors.Is(err, unix.EBUSY) { // someone else was quicker
			return os.NewSyscallError("setting up "+loop.Name(), err)
		}
	}
}
