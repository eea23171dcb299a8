//go:build freebsd || netbsd || openbsd

package restore

import (
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/tape"
)

func makeNode(dir int, name string, f *tape.File) error {
	var device uint64
	if t := f.Mode.Type(); t == unix.S_IFCHR || t == unix.S_IFBLK {
		device = f.Rdev
	}
	return mknodat(unix.Mknodat, dir, name, uint32(f.Mode.Type()|0o600), device)
}

// mknodat hides that the BSDs differ in the type of a device number.
func mknodat[D int | uint64](call func(int, string, uint32, D) error, dir int, name string, mode uint32, device uint64) error {
	return call(dir, name, mode, D(device))
}

func setFileFlags(fd int, flags uint32) error { return unix.Fchflags(fd, int(flags)) }
