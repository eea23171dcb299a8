package source

import "golang.org/x/sys/unix"

const (
	getMediaSize  = unix.DIOCGMEDIASIZE
	getSectorSize = unix.DIOCGSECTORSIZE
	// flagSnapshot is SF_SNAPSHOT in sys/stat.h.
	flagSnapshot = 0x00200000
)

// IsSnapshot reports whether this is one of FreeBSD's snapshot files, whose timestamps
// change although its contents do not.
func (f *File) IsSnapshot() bool {
	var st unix.Stat_t
	return unix.Fstat(f.bufferedFD, &st) == nil && st.Flags&flagSnapshot != 0
}
