package source

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// unknownSize stands in for the size, which OpenBSD gives only in the disklabel.
const unknownSize = 1 << 62

// geometry finds the sector size as the smallest read that the device accepts.
func geometry(fd int) (size, sector int64, err error) {
	for sector = 512; sector < maxSector; sector *= 2 {
		if _, err = unix.Pread(fd, make([]byte, sector), 0); !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	return unknownSize, sector, nil
}

func openDirect(file *os.File) *os.File { return file }

func readResident(int, []byte, int64) bool { return false }
