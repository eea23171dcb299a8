package media

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// enlargePipe makes a pipe large enough for a whole write. It does nothing to other files.
func enlargePipe(f *os.File) {
	_ = control(f, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20)
		return err
	})
}

// writeBackAndEvict writes a range to the disk and evicts it from the page cache. The caller must not ignore the error:
// the kernel reports a failed write-back only once, so a later fsync would succeed.
func writeBackAndEvict(f *os.File, offset, length int64) error {
	return control(f, func(fd int) error {
		err := unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		_ = unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED)
		return nil
	})
}
