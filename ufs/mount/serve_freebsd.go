package mount

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// setRestrictions omits nodev, because on FreeBSD devices work only in devfs.
func setRestrictions(o *fuse.MountOptions) { o.Options = []string{"ro", "nosuid"} }

// deviceOf returns the device number that identifies the mount on dir.
func deviceOf(dir string) uint64 {
	var st unix.Stat_t
	_ = unix.Stat(dir, &st)
	return st.Dev
}

// detach unmounts dir even if it is busy.
func detach(dir string) error { return unix.Unmount(dir, unix.MNT_FORCE) }
