package media

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var errNotDrained = errors.New("the reader went away without reading the whole archive")

// backlog is what the kernel tells a writer about the data that it has written.
type backlog int

const (
	backlogWaiting   backlog = iota // the reader has more to read
	backlogRead                     // the reader has read it
	backlogMaybeRead                // it is read, or it leaves room of just the size of a smaller pipe
	backlogAbandoned                // the reader is gone
)

// gauge measures the backlog of a descriptor.
type gauge func(fd int) (backlog, error)

// newPipe returns a sink for f that finishes only once the reader has read the
// volume: a write that succeeds has only reached the kernel's buffer. It returns
// nil if f is neither a pipe nor a stream socket.
func newPipe(f *os.File, block int) sink {
	info, err := f.Stat()
	if err != nil || info.Mode().Type() != fs.ModeNamedPipe && !isStreamSocket(f) {
		return nil
	}
	return watchPipe(newFile(f), info, block)
}

func isStreamSocket(f *os.File) (stream bool) {
	_ = control(f, func(fd int) error {
		socketType, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
		stream = err == nil && socketType == unix.SOCK_STREAM
		return nil
	})
	return stream
}

// awaitReader polls, since no kernel wakes a writer when its pipe becomes empty.
// Closing f ends the wait.
func awaitReader(f *os.File, measure gauge) (state backlog, err error) {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		err = control(f, func(fd int) (err error) {
			state, err = measure(fd)
			return err
		})
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return state, err
		case state == backlogAbandoned:
			return state, errNotDrained
		case state != backlogWaiting:
			return state, nil
		}
		time.Sleep(pause)
	}
}
