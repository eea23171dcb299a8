//go:build freebsd || netbsd

package source

import (
	"os"

	"golang.org/x/sys/unix"
)

func geometry(fd int) (size, sector int64, err error) {
	media, err := unix.IoctlGetInt(fd, getMediaSize)
	if err != nil {
		return 0, 0, err
	}
	unit, err := unix.IoctlGetInt(fd, getSectorSize)
	return int64(media), int64(unit), err
}

// openDirect needs no second descriptor, since O_DIRECT is only a hint here and demands no alignment.
func openDirect(file *os.File) *os.File {
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT)
	return file
}

func readResident(int, []byte, int64) bool { return false }
