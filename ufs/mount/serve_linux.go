package mount

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// setRestrictions sets the same flags for mount(2), which root uses, and for fusermount3, which other users need.
func setRestrictions(o *fuse.MountOptions) {
	o.DirectMount, o.DirectMountFlags = true, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV
	o.Options = []string{"ro", "nosuid", "nodev"}
}

// deviceOf returns the device number that identifies the mount on dir. It sends the mount no request.
func deviceOf(dir string) uint64 {
	var st unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &st)
	return unix.Mkdev(st.Dev_major, st.Dev_minor)
}

// detach unmounts dir even if it is busy.
func detach(dir string) error {
	err := unix.Unmount(dir, unix.MNT_DETACH)
	if !errors.Is(err, unix.EPERM) {
		return err
	}
	if output, err := exec.Command("fusermount3", "-uz", "--", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}
