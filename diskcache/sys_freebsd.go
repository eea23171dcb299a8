package diskcache

import "golang.org/x/sys/unix"

func fileSystemSpace(fd int) (total, free int64, err error) {
	var st unix.Statfs_t
	err = unix.Fstatfs(fd, &st)
	return int64(st.Blocks * st.Bsize), st.Bavail * int64(st.Bsize), err
}
