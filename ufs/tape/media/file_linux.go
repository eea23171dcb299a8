package media

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// enlargePipe lets a whole write fit in a pipe. It does nothing to other files.
func enlargePipe(f *os.File) {
	_ = control(f, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20)
		return err
	})
}

// evict writes a range to the disk and drops it from the page cache. Its error
// matters: the kernel reports a failed write-back once, so fsync will not.
func evict(f *os.File, offset, length int64) error {
	return control(f, func(fd int) error {
		err := unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		_ = unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED)
		return nil
	})
}
