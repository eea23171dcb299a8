package locate

import "golang.org/x/sys/unix"

func systemMounts() ([]mount, error) {
	return listMounts(unix.Getfsstat, func(s *unix.Statfs_t) mount {
		return mount{
			device:   rawDevice(unix.ByteSliceToString(s.F_mntfromname[:])),
			point:    unix.ByteSliceToString(s.F_mntonname[:]),
			kind:     unix.ByteSliceToString(s.F_fstypename[:]),
			readOnly: s.F_flags&unix.MNT_RDONLY != 0,
		}
	})
}
