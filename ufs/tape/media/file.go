package media

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A file or disk is written back in chunks while the dump goes on, with a few chunks in flight at a time.
const (
	writeBackChunk = 8 << 20
	chunksInFlight = 4
)

var errEndOfMedium = errors.New("end of medium")

// file is a sink for a pipe, a plain file or a disk.
type file struct {
	*os.File
	onDisk    bool  // onDisk says that the file has a page cache, and can be synced.
	from, to  int64 // The range [from, to) has been written, and its write-back has not begun.
	writeBack errgroup.Group
}

func newFile(f *os.File) *file {
	s := &file{File: f}
	if info, err := f.Stat(); err == nil {
		s.onDisk = info.Mode().IsRegular() || info.Mode().Type() == fs.ModeDevice
	}
	if s.onDisk {
		s.from, _ = f.Seek(0, io.SeekCurrent)
		s.to = s.from
		s.writeBack.SetLimit(chunksInFlight)
	} else {
		enlargePipe(f)
	}
	return s
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.to += int64(n)
	for ; f.onDisk && f.to-f.from >= writeBackChunk; f.from += writeBackChunk {
		from := f.from
		f.writeBack.Go(func() error { return writeBackAndEvict(f.File, from, writeBackChunk) })
	}
	return n, err
}

func (f *file) sync() error {
	if !f.onDisk {
		return nil
	}
	if err := f.writeBack.Wait(); err != nil {
		return err
	}
	return f.Sync()
}

func (f *file) finish() error {
	if err := f.sync(); err != nil {
		return err
	}
	return f.Close()
}

func (f *file) abort() { _ = f.Close() }

// drive is a sink that makes exactly one write(2) of each block.
type drive struct {
	*file
	block int
}

func (d drive) Write(p []byte) (total int, err error) {
	for block := range slices.Chunk(p, d.block) {
		var n int
		err := control(d.File, func(fd int) (err error) {
			for n, err = unix.Write(fd, block); errors.Is(err, unix.EINTR); {
				n, err = unix.Write(fd, block)
			}
			return err
		})
		if total += max(n, 0); err != nil {
			return total, err
		}
		if n < len(block) {
			return total, errEndOfMedium
		}
	}
	return total, nil
}

// control calls a function with f's descriptor, and keeps the descriptor open until it returns.
func control(f *os.File, call func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	if err := conn.Control(func(fd uintptr) { callErr = call(int(fd)) }); err != nil {
		return err
	}
	return callErr
}

// inPlace returns the sink that suits an open descriptor.
func inPlace(fd int, t target, block int) sink {
	f := os.NewFile(uintptr(fd), t.name)
	// The test for a pipe comes first, because on the BSDs /dev/fd/N looks like a tape until it is open.
	if info, err := f.Stat(); err == nil && (info.Mode().Type() == fs.ModeNamedPipe || isStreamSocket(fd)) {
		return newPipeSink(newFile(f), info, block)
	}
	if t.tape {
		return drive{newFile(f), block}
	}
	return newFile(f)
}

// openStdout writes to a duplicate of standard output. On descriptor 1 itself, Go would turn a write to a closed pipe
// into a fatal signal instead of an error.
func openStdout(t target, block int) (s sink, err error) {
	err = control(os.Stdout, func(stdout int) error {
		fd, err := unix.FcntlInt(uintptr(stdout), unix.F_DUPFD_CLOEXEC, 3)
		if err == nil {
			s = inPlace(fd, t, block)
		}
		return err
	})
	return s, err
}

func openDevice(t target, block int) (sink, error) {
	// With O_EXCL, Linux refuses a disk that is mounted.
	fd, err := unix.Open(t.path, unix.O_WRONLY|unix.O_EXCL|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return inPlace(fd, t, block), nil
}

// openFIFO waits for a reader. It polls, since a blocked open cannot be cancelled.
func openFIFO(ctx context.Context, t target, block int) (sink, error) {
	for {
		fd, err := unix.Open(t.path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
			// Writes must block, since NetBSD's kqueue never reports room in a named pipe.
			_ = unix.SetNonblock(fd, false)
			return inPlace(fd, t, block), nil
		}
		if !errors.Is(err, unix.ENXIO) && !errors.Is(err, unix.EINTR) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
