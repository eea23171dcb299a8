package locate

import "golang.org/x/sys/unix"

func systemMounts() ([]mount, error) {
	return listMounts(unix.Getfsstat, func(s *unix.Statfs_t) mount {
		return newMount(s.F_mntfromname[:], s.F_mntonname[:], s.F_fstypename[:], uint64(s.F_flags))
	})
}
