//go:build !linux

package tier

import "golang.org/x/sys/unix"

// adviseHugePages does nothing, because the BSDs use huge pages without being asked.
func adviseHugePages([]byte) {}

// errMedium is what a read gives for a sector that the drive cannot read.
const errMedium = unix.EIO
