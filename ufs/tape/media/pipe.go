package media

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/tape"
)

var errNotDrained = errors.New("the reader went away without reading the whole archive")

// backlog says whether the reader of a pipe or socket has read what was written to it.
type backlog int

const (
	backlogWaiting   backlog = iota // The reader has more to read.
	backlogRead                     // The reader has read everything that it must.
	backlogMaybeRead                // The pipe is empty, or its free room happens to equal the size of a smaller pipe.
	backlogAbandoned                // The reader has closed its end.
)

// gauge measures the backlog of a descriptor.
type gauge func(fd int) (backlog, error)

func isStreamSocket(fd int) bool {
	socketType, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return err == nil && socketType == unix.SOCK_STREAM
}

// awaitReader waits until the reader has read the backlog: a successful write has only reached the kernel's buffer. It
// polls, since no kernel wakes a writer when its pipe becomes empty. Closing f ends the wait.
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

// optionalBytes returns how many bytes at the end of a volume a reader may leave unread, given the last write to it.
// restore stops at the first end record, and the others only fill the block. Compressed data must be read in full.
func optionalBytes(last []byte) int {
	return max(0, endRecordBytes(last)-tape.RecordSize)
}

// endRecordBytes returns the length of the end records at the end of data.
func endRecordBytes(data []byte) int {
	var h tape.Header
	start := len(data)
	for start >= tape.RecordSize && h.Decode(data[start-tape.RecordSize:start]) == nil && h.Kind == tape.KindEnd {
		start -= tape.RecordSize
	}
	return len(data) - start
}
