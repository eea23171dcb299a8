package media

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// newPipeSink returns a sink for a pipe or stream socket. It finishes only once the reader has read the volume.
func newPipeSink(f *file, info fs.FileInfo, block int) sink {
	if info.Mode().Type() == fs.ModeSocket {
		return &withholdingPipe{file: f, measure: queueGauge(unix.SIOCOUTQ, 0), block: block}
	}
	return &countedPipe{file: f}
}

// countedPipe is a sink for a Linux pipe, which reports its unread bytes even after the reader has closed it.
type countedPipe struct {
	*file
	optional int // optional is how many bytes may stay in the pipe.
}

func (p *countedPipe) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	p.optional = optionalBytes(data) - (len(data) - n)
	if errors.Is(err, unix.EPIPE) && p.optional >= 0 {
		return len(data), nil // finish checks whether the reader got far enough.
	}
	return n, err
}

func (p *countedPipe) finish() error {
	if _, err := awaitReader(p.File, queueGauge(unix.TIOCINQ, p.optional)); err != nil {
		return err
	}
	return p.Close()
}

// queueGauge returns a gauge that uses an ioctl to count unread bytes. Up to optional bytes may remain unread.
func queueGauge(request uint, optional int) gauge {
	return func(fd int) (backlog, error) {
		// The poll comes first. Otherwise a reader that finishes and exits between the two calls would seem to fail.
		polled := []unix.PollFd{{Fd: int32(fd)}}
		if _, err := unix.Poll(polled, 0); err != nil {
			return backlogWaiting, err
		}
		switch unread, err := unix.IoctlGetUint32(fd, request); {
		case err != nil:
			return backlogWaiting, err
		case int(unread) <= optional:
			return backlogRead, nil
		case polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0:
			return backlogAbandoned, nil
		}
		return backlogWaiting, nil
	}
}
