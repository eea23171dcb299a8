package restore

import (
	"encoding/binary"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/tape"
)

func makeNode(dir int, name string, f *tape.File) error {
	if f.Major >= 1<<12 || f.Minor >= 1<<20 { // The kernel would truncate the numbers, and make another device.
		return unix.EINVAL
	}
	return unix.Mknodat(dir, name, uint32(f.Mode.Type()|0o600), int(unix.Mkdev(f.Major, f.Minor)))
}

func setFileFlags(fd int, flags uint32) error {
	linux, rest := tape.LinuxFlags(flags)
	if linux != 0 {
		now, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		if err == nil {
			err = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(now|linux))
		}
		if err != nil {
			return err
		}
	}
	if rest != 0 {
		return errors.ErrUnsupported
	}
	return nil
}

func setAttribute(fd int, a tape.Attribute) error {
	if kind, ok := strings.CutPrefix(a.Name, "system.posix1e.acl_"); ok {
		a = tape.Attribute{Name: "system.posix_acl_" + kind, Value: linuxACL(a.Value)}
		if a.Value == nil {
			return unix.EINVAL
		}
	}
	return unix.Fsetxattr(fd, a.Name, a.Value, 0)
}

// linuxACL converts a POSIX.1e ACL from UFS's form, in either byte order, or returns nil. That form is a count and
// 32 entries of tag, ID and permissions. Tags and permissions have the same values on Linux.
func linuxACL(acl []byte) []byte {
	const entries, entrySize, linuxVersion = 32, 12, 2
	if len(acl) != 4+entries*entrySize {
		return nil
	}
	le := binary.LittleEndian
	var order binary.ByteOrder = le
	if le.Uint32(acl) > entries {
		order = binary.BigEndian
	}
	out := le.AppendUint32(nil, linuxVersion)
	for i := range min(order.Uint32(acl), entries) {
		e := acl[4+i*entrySize:]
		out = le.AppendUint16(out, uint16(order.Uint32(e)))
		out = le.AppendUint16(out, order.Uint16(e[8:]))
		out = le.AppendUint32(out, order.Uint32(e[4:]))
	}
	return out
}
