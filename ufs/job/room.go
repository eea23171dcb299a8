package job

import (
	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/tape/media"
)

// roomMaker is an output that shrinks the cache as the archive grows, in case the two share a disk. Since it cannot know
// where a pipe leads, it watches the free space of the cache's file system.
type roomMaker struct {
	*media.Output
	cache *tier.Cache
	// remaining estimates the bytes that are still to be written. It is 0 if there is no estimate.
	remaining int64
	// headroom is the number of bytes that may be written before the free space is checked again.
	headroom int64
}

func (m *roomMaker) Write(blocks []byte) (int, error) {
	if device, ok := m.Device(); ok && m.remaining > 0 {
		m.cache.Expect(device, max(m.remaining-int64(len(blocks)), 0))
	}
	if m.headroom -= int64(len(blocks)); m.headroom <= 0 {
		m.headroom = m.cache.GiveWay()
	}
	n, err := m.Output.Write(blocks)
	m.remaining = max(m.remaining-int64(n), 0)
	return n, err
}

// makeRoom is the last resort when the archive's disk is full. It opens the cache directory itself, because other dumps
// may have filled it even if this one runs without a disk tier.
func (j *Job) makeRoom() bool {
	dir, err := diskcache.OpenExisting(j.CacheDir, diskcache.Options{Warn: j.Volume.Log})
	if err != nil {
		return false
	}
	defer dir.Close()
	freed, _ := dir.GiveWay()
	return freed
}
