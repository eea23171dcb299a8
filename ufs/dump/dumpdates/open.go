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
	// Every dump holds the lock for a moment only.
	lockPatience = 2 * time.Minute
	lockRetry    = 5 * time.Millisecond
)

// lockedFile is an open, locked file and what it holds.
type lockedFile struct {
	*os.File
	side  sidecar
	raw   []byte
	lines []line
}

func openLocked(ctx context.Context, path string, flags int) (*lockedFile, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockPatience, errors.New("another program keeps it locked"))
	defer cancel()
	for {
		file, err := os.OpenFile(path, flags|unix.O_NONBLOCK, 0o644) // a FIFO must not block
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
	content := f.side.mend(f.raw)
	f.lines = parse(content)
	// An image or an archive named by mistake must not be rewritten.
	hasEntry := slices.ContainsFunc(f.lines, func(l line) bool { return l.kind == entryLine })
	if !hasEntry && bytes.IndexByte(bytes.TrimRight(content, "\x00"), 0) >= 0 {
		return errors.New("not a dumpdates file: it is not ASCII or UTF-8 text")
	}
	return nil
}

// tryFlock takes the lock that the BSDs' dump takes.
func tryFlock(file *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	return unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
}
