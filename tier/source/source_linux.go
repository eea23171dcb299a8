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

// openDirect returns the file itself where its file system has no direct I/O.
func openDirect(buffered *os.File) *os.File {
	// The planner reads ahead; the kernel's guesses would only fill its cache.
	_ = unix.Fadvise(int(buffered.Fd()), 0, 0, unix.FADV_RANDOM)
	// By descriptor, because the name may by now lead to another file.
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
