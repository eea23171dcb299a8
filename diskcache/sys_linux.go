package diskcache

import (
	"errors"

	"golang.org/x/sys/unix"
)

const noDumpFlag = 0x40 // This is FS_NODUMP_FL.

func setNoDump(fd int) error {
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil || flags&noDumpFlag != 0 {
		return err
	}
	return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|noDumpFlag))
}

// extend lengthens a file, and allocates the new part where the file system can.
func extend(fd int, size, by int64) error {
	if err := unix.Fallocate(fd, 0, size, by); !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return unix.Ftruncate(fd, size+by)
}

func fileSystemSpace(fd int) (total, free int64, err error) {
	var st unix.Statfs_t
	err = unix.Fstatfs(fd, &st)
	return int64(st.Blocks) * st.Frsize, int64(st.Bavail) * st.Frsize, err
}
