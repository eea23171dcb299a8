//go:build linux || freebsd || netbsd

package diskcache

import "golang.org/x/sys/unix"

// dropPages takes the clean pages of a range out of the host's page cache.
func dropPages(fd int, offset, length int64) error {
	return unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED)
}
