package tier

import "golang.org/x/sys/unix"

// adviseHugePages saves a page fault for every 4 KiB of a window.
func adviseHugePages(arena []byte) { _ = unix.Madvise(arena, unix.MADV_HUGEPAGE) }

// errMedium is what direct I/O gives for a sector that the drive cannot read.
const errMedium = unix.ENODATA
