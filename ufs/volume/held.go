package volume

import (
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

const (
	// heldInodes grows by one slab at a time.
	slabBytes = 256 << 10
	// The first freeSlabs slabs count as the process's fixed overhead. Taking them
	// out of a small RAM budget would cost more seeks than they save.
	freeSlabs = 16
)

// heldInodes keeps raw inodes from the scan in memory, up to a limit, so that they need not be read again.
type heldInodes struct {
	cache           *tier.Cache
	inodeSize       int
	limit, reserved int64
	has             ufs.Bitmap
	// ranks must be set from has after the last add.
	ranks ufs.Ranks
	slabs [][]byte
}

// add takes inodes by rising number.
func (h *heldInodes) add(in *ufs.Inode) {
	if len(h.slabs) == 0 || len(h.slabs[len(h.slabs)-1]) == slabBytes {
		if len(h.slabs) >= freeSlabs {
			if h.reserved+slabBytes > h.limit {
				return
			}
			h.reserved += slabBytes
			h.cache.Reserve(slabBytes)
		}
		h.slabs = append(h.slabs, make([]byte, 0, slabBytes))
	}
	last := &h.slabs[len(h.slabs)-1]
	*last = append(*last, in.Raw...)
	h.has.Set(in.Ino)
}

func (h *heldInodes) get(ino ufs.Ino) []byte {
	rank, ok := h.ranks.Of(ino)
	if !ok {
		return nil
	}
	at := rank * h.inodeSize
	return h.slabs[at/slabBytes][at%slabBytes:][:h.inodeSize]
}

func (h *heldInodes) release() {
	if h.reserved > 0 {
		h.cache.Reserve(-h.reserved)
		h.reserved = 0
	}
}
