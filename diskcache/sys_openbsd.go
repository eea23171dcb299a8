package diskcache

import "golang.org/x/sys/unix"

func fileSystemSpace(fd int) (total, free int64, err error) {
	var st unix.Statfs_t
	err = unix.Fstatfs(fd, &st)
	return int64(st.F_blocks) * int64(st.F_bsize), st.F_bavail * int64(st.F_bsize), err
}

// dropPages does nothing: OpenBSD has no posix_fadvise.
func dropPages(int, int64, int64) error { return nil }
