package media

import (
	"errors"

	"golang.org/x/sys/unix"
)

const fionspace = 0x40046678 // Package unix lacks FIONSPACE.

// roomIn returns how much can be written to fd without waiting, and whether the reader is gone. It avoids kqueue, which
// on NetBSD measures the wrong end of a named pipe.
func roomIn(fd int) (room int, abandoned bool, err error) {
	if _, err := unix.Write(fd, nil); errors.Is(err, unix.EPIPE) {
		return 0, true, nil
	}
	room, err = unix.IoctlGetInt(fd, fionspace)
	return room, false, err
}
