package source

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func geometry(fd int) (size, sector int64, err error) {
	logical, err := unix.IoctlGetUint32(fd, unix.BLKSSZGET)
	if err != nil {
		return 0, 0, err
	}
	size, err = unix.Seek(fd, 0, io.SeekEnd)
	return size, int64(logical), err
}

// openDirect opens the file again for direct I/O. If its file system has none, it returns the same file.
func openDirect(buffered *os.File) *os.File {
	// The planner does the reading ahead. The kernel's own read-ahead would only fill the page cache.
	_ = unix.Fadvise(int(buffered.Fd()), 0, 0, unix.FADV_RANDOM)
	// The file is opened by its descriptor, because its name may lead to another file by now.
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(buffered.Fd())), unix.O_RDONLY|unix.O_DIRECT|unix.O_CLOEXEC, 0)
	if err != nil {
		return buffered
	}
	return os.NewFile(uintptr(fd), buffered.Name())
}

func readResident(fd int, p []byte, offset int64) bool {
	n, err := unix.Preadv2(fd, [][]byte{p}, offset, unix.RWF_NOWAIT)
	return err == nil && n == len(p)
}
