package locate

import "golang.org/x/sys/unix"

func systemMounts() ([]mount, error) {
	return listMounts(unix.Getfsstat, func(s *unix.Statfs_t) mount {
		return newMount(s.Mntfromname[:], s.Mntonname[:], s.Fstypename[:], s.Flags)
	})
}
