//go:build freebsd || netbsd || openbsd

package locate

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// listMounts calls getfsstat(2) or its like, without waiting for a dead NFS server.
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
