package locate

import "golang.org/x/sys/unix"

func systemMounts() ([]mount, error) {
	return listMounts(unix.Getfsstat, func(s *unix.Statfs_t) mount {
		return mount{
			device:   rawDevice(unix.ByteSliceToString(s.Mntfromname[:])),
			point:    unix.ByteSliceToString(s.Mntonname[:]),
			kind:     unix.ByteSliceToString(s.Fstypename[:]),
			readOnly: s.Flags&unix.MNT_RDONLY != 0,
		}
	})
}
