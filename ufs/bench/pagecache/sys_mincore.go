//go:build !openbsd

package pagecache

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func drop(f *os.File) error {
	return os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// residentPages counts how many of a file's first pages are in memory.
func residentPages(f *os.File, pages int64) (int64, error) {
	const (
		pagesPerMap = 1 << 16
		// hugeGap is more pages than the largest unit that a file is cached in.
		hugeGap = 1 << 14
	)
	// If the caller may not write the file, Linux reports every page as resident, even past the file's end.
	if beyond, err := mincore(f, pages+hugeGap, 1); err != nil || beyond > 0 {
		return 0, errHidden
	}
	var held int64
	for first := int64(0); first < pages; first += pagesPerMap {
		n, err := mincore(f, first, min(pagesPerMap, pages-first))
		if err != nil {
			return 0, errors.Join(errHidden, err)
		}
		held += n
	}
	return held, nil
}

func mincore(f *os.File, first, pages int64) (held int64, err error) {
	page := int64(os.Getpagesize())
	mapped, err := unix.Mmap(int(f.Fd()), first*page, int(pages*page), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	states := make([]byte, pages)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&states[0])))
	if err := unix.Munmap(mapped); err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, errno
	}
	for _, state := range states {
		held += int64(state & 1)
	}
	return held, nil
}
