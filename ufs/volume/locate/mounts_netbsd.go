package locate

import "golang.org/x/sys/unix"

func systemMounts() ([]mount, error) {
	return listMounts(unix.Getvfsstat, func(s *unix.Statvfs_t) mount {
		return mount{
			device:   rawDevice(unix.ByteSliceToString(s.Mntfromname[:])),
			point:    unix.ByteSliceToString(s.Mntonname[:]),
			kind:     unix.ByteSliceToString(s.Fstypename[:]),
			readOnly: s.Flag&unix.MNT_RDONLY != 0,
		}
	})
}
