package locate

import "golang.org/x/sys/unix"

func systemMounts() ([]mount, error) {
	return listMounts(unix.Getvfsstat, func(s *unix.Statvfs_t) mount {
		return newMount(s.Mntfromname[:], s.Mntonname[:], s.Fstypename[:], s.Flag)
	})
}
