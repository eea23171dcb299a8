//go:build freebsd || netbsd

package restore

import (
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/tape"
)

func setAttribute(fd int, a tape.Attribute) error { return unix.Fsetxattr(fd, a.Name, a.Value, 0) }
