//go:build freebsd || netbsd || openbsd

package locate

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// listMounts calls getfsstat(2) or its equivalent, with MNT_NOWAIT so that a dead NFS server cannot block it.
func listMounts[Stat any](list func([]Stat, int) (int, error), convert func(*Stat) mount) ([]mount, error) {
	for room := 64; ; room *= 4 {
		stats := make([]Stat, room)
		n, err := list(stats, unix.MNT_NOWAIT)
		if err != nil {
			return nil, fmt.Errorf("reading the mount table: %w", err)
		}
		if n < room {
			mounts := make([]mount, n)
			for i := range mounts {
				mounts[i] = convert(&stats[i])
			}
			return mounts, nil
		}
	}
}

// newMount converts the fields of a statfs structure.
func newMount(device, point, kind []byte, flags uint64) mount {
	text := unix.ByteSliceToString
	return mount{device: rawDevice(text(device)), point: text(point), kind: text(kind), readOnly: flags&unix.MNT_RDONLY != 0}
}
