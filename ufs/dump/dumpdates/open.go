package dumpdates

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxSize = 16 << 20
	// lockTimeout is ample, since a dump holds the lock for only a moment.
	lockTimeout = 2 * time.Minute
	lockRetry   = 5 * time.Millisecond
)

// lockedFile is an open and locked dumpdates file, with its contents.
type lockedFile struct {
	*os.File
	side  sidecar
	raw   []byte // raw holds the bytes on disk, even if an update has torn them.
	lines []line
}

// openLocked opens a dumpdates file, waits for its lock and reads it. The lock is shared if flags is os.O_RDONLY.
func openLocked(ctx context.Context, path string, flags int) (*lockedFile, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another program keeps it locked"))
	defer cancel()
	for {
		file, err := os.OpenFile(path, flags|unix.O_NONBLOCK, 0o644) // Opening a FIFO must not block.
		if err != nil {
			return nil, err
		}
		locked := &lockedFile{File: file}
		if err = locked.load(flags != os.O_RDONLY); err == nil {
			return locked, nil
		}
		_ = file.Close()
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%s: %w", path, context.Cause(ctx))
		}
		time.Sleep(lockRetry)
	}
}

func (f *lockedFile) load(exclusive bool) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	if err := tryLock(f.File, exclusive); err != nil {
		return err
	}
	if f.raw, err = io.ReadAll(io.LimitReader(f, maxSize+1)); err != nil {
		return err
	}
	if len(f.raw) > maxSize {
		return errors.New("not a dumpdates file: it is larger than 16 MiB")
	}
	f.side = sidecarOf(f.Name())
	content := f.side.replayJournal(f.raw)
	f.lines = parse(content)
	// An image or an archive named by mistake must not be rewritten.
	hasEntry := slices.ContainsFunc(f.lines, func(l line) bool { return l.kind == entryLine })
	if !hasEntry && bytes.IndexByte(bytes.TrimRight(content, "\x00"), 0) >= 0 {
		return errors.New("not a dumpdates file: it is not ASCII or UTF-8 text")
	}
	return nil
}

// tryFlock takes the lock that the BSDs' dump takes, without waiting.
func tryFlock(file *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	return unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
}
