package diskcache

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const defaultTimeout = 8 * time.Second

var (
	errStalled    = errors.New("its disk does not answer")
	errLocked     = errors.New("another process keeps it locked")
	errBusy       = errors.New("another process is writing to it")
	errPacking    = errors.New("another process is moving its records")
	errNotPrivate = errors.New("not a private regular file")
)

// step names a kind of work on the disk.
type step string

const (
	stepOpen        step = "open"
	stepRead        step = "read"
	stepWrite       step = "write"
	stepSync        step = "sync"
	stepHeader      step = "header"
	stepList        step = "list"
	stepLock        step = "lock"
	stepGrow        step = "grow"
	stepCut         step = "cut"
	stepRemove      step = "remove"
	stepIndexRead   step = "index read"
	stepIndexCommit step = "index commit"
	stepClose       step = "close"
)

// disk gives access to the directory's files. Every system call must be made from within try or one of its wrappers,
// so that it can be abandoned.
type disk struct {
	path    string
	root    *os.File
	timeout time.Duration
	before  func(step) error // Tests inject faults here.

	failure atomic.Pointer[error] // A stall sets failure, and no work starts until Volume.resume clears it.
	running atomic.Int64          // The count includes work that has been abandoned.
	holders sync.Map              // The keys are the files that withFlock holds locked.
}

// stalled returns the reason why the disk is out of use, or nil.
func (d *disk) stalled() error {
	if cause := d.failure.Load(); cause != nil {
		return *cause
	}
	return nil
}

// setStalled takes the disk out of use. Each stall has a pointer of its own, by which Volume.resume tells them apart.
func (d *disk) setStalled(cause error) { d.failure.CompareAndSwap(nil, &cause) }

// hasAbandonedWork reports whether work that began before a stall has yet to return.
func (d *disk) hasAbandonedWork() bool { return d.stalled() != nil && d.running.Load() > 0 }

// try runs work in a goroutine. If that takes too long, try abandons it and takes the disk out of use.
// After an error, work may still be using whatever it was given.
func try[T any](d *disk, s step, work func() (T, error)) (none T, _ error) {
	if err := d.stalled(); err != nil {
		return none, err
	}
	var value T
	done := make(chan error, 1)
	d.running.Add(1)
	go func() {
		defer d.running.Add(-1)
		var err error
		if d.before != nil {
			err = d.before(s)
		}
		if err == nil {
			value, err = work()
		}
		done <- err
	}()
	// Counting ticks rather than time keeps a suspended process from seeing a stall when it wakes.
	const ticksPerTimeout = 8
	ticks := ticksPerTimeout
	if s == stepSync || s == stepIndexCommit {
		ticks *= 2
	}
	ticker := time.NewTicker(d.timeout / ticksPerTimeout)
	defer ticker.Stop()
	for ; ticks > 0 && d.stalled() == nil; ticks-- {
		select {
		case err := <-done:
			return value, err
		case <-ticker.C:
		}
	}
	d.setStalled(errStalled)
	return none, cmp.Or(d.stalled(), errStalled)
}

// tryLocked is try under the directory's lock.
func tryLocked[T any](d *disk, s step, work func() (T, error)) (T, error) {
	return try(d, s, func() (value T, err error) {
		err = d.locked(func() error { value, err = work(); return err })
		return value, err
	})
}

func (d *disk) do(s step, work func() error) error {
	_, err := try(d, s, func() (struct{}, error) { return struct{}{}, work() })
	return err
}

func (d *disk) doLocked(s step, work func() error) error {
	return d.do(s, func() error { return d.locked(work) })
}

// close does not wait for a disk that has stalled.
func (d *disk) close(file *os.File) {
	if d.do(stepClose, file.Close) != nil {
		go file.Close()
	}
}

// control calls fn with a descriptor that cannot be closed and reused meanwhile.
func control(file *os.File, fn func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) {
		for err = fn(int(fd)); errors.Is(err, unix.EINTR); {
			err = fn(int(fd))
		}
	}); closed != nil {
		return closed
	}
	return err
}

// flock returns errBusy if it cannot get the lock within wait.
func flock(file *os.File, how int, wait time.Duration) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 4*time.Millisecond) {
		err := control(file, func(fd int) error { return unix.Flock(fd, how|unix.LOCK_NB) })
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		if wait -= pause; wait < 0 {
			return errBusy
		}
		time.Sleep(pause)
	}
}

// withFlock runs work under a lock that is only ever held briefly, and closes the file. A long wait counts as a stall.
func (d *disk) withFlock(file *os.File, how int, work func(*os.File) error) error {
	defer file.Close()
	if err := flock(file, how, d.timeout*3/4); errors.Is(err, errBusy) {
		err = errLocked
		for holder := range d.holders.Range {
			if holder.(*os.File).Name() == file.Name() {
				err = errStalled // One of this process's own calls has stalled while it holds the lock.
			}
		}
		d.setStalled(err)
		return err
	} else if err != nil {
		return err
	}
	d.holders.Store(file, nil)
	defer d.holders.Delete(file)
	// Closing the file is not enough: a memory map that a panic left behind would keep the lock.
	defer func() { _ = flock(file, unix.LOCK_UN, 0) }()
	// Work that was abandoned before it had the lock must not overwrite what other processes have done since.
	if err := d.stalled(); err != nil {
		return err
	}
	return work(file)
}

// locked runs work under the directory's lock.
func (d *disk) locked(work func() error) error {
	dir, err := d.openAt(".", os.O_RDONLY)
	if err != nil {
		return err
	}
	return d.withFlock(dir, unix.LOCK_EX, func(*os.File) error { return work() })
}

func (d *disk) openAt(name string, flags int) (file *os.File, _ error) {
	path := filepath.Join(d.path, name)
	err := control(d.root, func(dir int) error {
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
		if err == nil {
			file = os.NewFile(uintptr(fd), path)
		}
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return file, nil
}

// open opens one of the cache's files, and returns errNotPrivate for a link or anything else in its place. No other
// user can write to the directory, so none can swap the file between the check and the opening.
func (d *disk) open(name string, flags int) (*os.File, error) {
	st, err := d.stat(name)
	if err != nil {
		return nil, err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG || st.Nlink > 1 || int(st.Uid) != os.Geteuid() {
		return nil, errNotPrivate
	}
	file, err := d.openAt(name, flags)
	if err == nil && st.Mode&0o777 != 0o600 && flags != os.O_RDONLY {
		return makePrivate(file)
	}
	return file, err
}

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotPrivate) }

// create makes an empty file, in place of whatever had the name.
func (d *disk) create(name string) (*os.File, error) {
	if err := d.remove(name); err != nil {
		return nil, err
	}
	file, err := d.openAt(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	return makePrivate(file)
}

func makePrivate(file *os.File) (*os.File, error) {
	if err := file.Chmod(0o600); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// writeFile overwrites a file in place, so that a failure leaves the old text.
func (d *disk) writeFile(name, text string) error {
	file, err := d.open(name, os.O_RDWR)
	if isAbsent(err) {
		file, err = d.create(name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}

// remove unlinks a file and empties it, so that its data and space are gone even if another process has it open.
func (d *disk) remove(name string) error {
	file, unopened := d.open(name, os.O_RDWR)
	if errors.Is(unopened, fs.ErrNotExist) {
		return nil
	} else if unopened == nil {
		defer file.Close()
	}
	if err := control(d.root, func(dir int) error { return unix.Unlinkat(dir, name, 0) }); err != nil {
		return &fs.PathError{Op: "remove", Path: filepath.Join(d.path, name), Err: err}
	}
	if unopened != nil {
		return nil
	}
	return file.Truncate(0)
}

func (d *disk) rename(from, to string) error {
	return control(d.root, func(dir int) error { return unix.Renameat(dir, from, dir, to) })
}

func (d *disk) stat(name string) (st unix.Stat_t, err error) {
	err = control(d.root, func(dir int) error { return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

func (d *disk) names() ([]string, error) {
	dir, err := d.openAt(".", os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// withoutPath strips the path from an error, for messages that name the path themselves.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}
