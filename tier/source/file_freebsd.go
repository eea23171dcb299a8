package source

import "golang.org/x/sys/unix"

const (
	getMediaSize  = unix.DIOCGMEDIASIZE
	getSectorSize = unix.DIOCGSECTORSIZE
)
