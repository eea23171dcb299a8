//go:build freebsd || netbsd || openbsd

package diskcache

import "golang.org/x/sys/unix"

const noDumpFlag = 0x1 // This is UF_NODUMP.

func setNoDump(fd int) error {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Flags&noDumpFlag != 0 {
		return err
	}
	return unix.Fchflags(fd, int(st.Flags|noDumpFlag))
}

func extend(fd int, size, by int64) error { return unix.Ftruncate(fd, size+by) }
