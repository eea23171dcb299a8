package diskcache

import "golang.org/x/sys/unix"

func fileSystemSpace(fd int) (total, free int64, err error) {
	var st unix.Statvfs_t
	err = unix.Fstatvfs(fd, &st)
	return int64(st.Blocks * st.Frsize), int64(st.Bavail * st.Frsize), err
}
