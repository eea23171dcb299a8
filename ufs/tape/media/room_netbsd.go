package media

import (
	"errors"

	"golang.org/x/sys/unix"
)

const fionspace = 0x40046678 // FIONSPACE, which package unix lacks

// roomIn returns how much can be written to fd without waiting. NetBSD's kqueue
// cannot tell: for a named pipe, it looks at the wrong end.
func roomIn(fd int) (room int, abandoned bool, err error) {
	if _, err := unix.Write(fd, nil); errors.Is(err, unix.EPIPE) {
		return 0, true, nil
	}
	room, err = unix.IoctlGetInt(fd, fionspace)
	return room, false, err
}
