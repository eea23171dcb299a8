//go:build !linux && !netbsd

package media

import "golang.org/x/sys/unix"

// roomIn returns how much can be written to fd without waiting, and whether the reader is gone.
func roomIn(fd int) (room int, abandoned bool, err error) {
	queue, err := unix.Kqueue()
	if err != nil {
		return 0, false, err
	}
	defer unix.Close(queue)
	events := make([]unix.Kevent_t, 1)
	unix.SetKevent(&events[0], fd, unix.EVFILT_WRITE, unix.EV_ADD)
	switch n, err := unix.Kevent(queue, events, events, &unix.Timespec{}); {
	case err != nil || n == 0:
		return 0, false, err
	case events[0].Flags&unix.EV_ERROR == 0:
		return int(events[0].Data), events[0].Flags&unix.EV_EOF != 0, nil
	}
	// kqueue refuses a pipe that has no reader with EPIPE.
	if errno := unix.Errno(events[0].Data); errno != unix.EPIPE {
		return 0, false, errno
	}
	return 0, true, nil
}
