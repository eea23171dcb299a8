//go:build !linux

package tier

import "golang.org/x/sys/unix"

// adviseHugePages has nothing to ask: the BSDs decide for themselves.
func adviseHugePages([]byte) {}

// errMedium is what a read gives for a sector that the drive cannot read.
const errMedium = unix.EIO
