package dumpdates

import (
	"os"

	"golang.org/x/sys/unix"
)

// tryLock takes both the BSDs' flock and the fcntl lock that Linux's dump takes, because on Linux the two kinds do not
// exclude each other.
func tryLock(file *os.File, exclusive bool) error {
	if err := tryFlock(file, exclusive); err != nil {
		return err
	}
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if exclusive {
		lock.Type = unix.F_WRLCK
	}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock)
}
