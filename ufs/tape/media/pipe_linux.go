package media

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

func watchPipe(f *file, info fs.FileInfo, block int) sink {
	if info.Mode().Type() == fs.ModeSocket {
		return &withholdingPipe{file: f, measure: queueGauge(unix.SIOCOUTQ, 0), block: block}
	}
	return &countedPipe{file: f}
}

// countedPipe is a sink for a Linux pipe, which tells what is unread even after
// the reader has closed it.
type countedPipe struct {
	*file
	spare int // bytes that may stay in the pipe
}

func (p *countedPipe) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	p.spare = spareBytes(data) - (len(data) - n)
	if errors.Is(err, unix.EPIPE) && p.spare >= 0 {
		return len(data), nil // finish tells whether the reader got to the end
	}
	return n, err
}

func (p *countedPipe) finish() error {
	if _, err := awaitReader(p.File, queueGauge(unix.TIOCINQ, p.spare)); err != nil {
		return err
	}
	return p.Close()
}

// queueGauge measures with an ioctl that counts unread bytes, of which spare may remain.
func queueGauge(request uint, spare int) gauge {
	return func(fd int) (backlog, error) {
		// In this order, a reader that reads the rest and leaves between the calls has not failed.
		polled := []unix.PollFd{{Fd: int32(fd)}}
		if _, err := unix.Poll(polled, 0); err != nil {
			return backlogWaiting, err
		}
		switch unread, err := unix.IoctlGetUint32(fd, request); {
		case err != nil:
			return backlogWaiting, err
		case int(unread) <= spare:
			return backlogRead, nil
		case polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0:
			return backlogAbandoned, nil
		}
		return backlogWaiting, nil
	}
}
