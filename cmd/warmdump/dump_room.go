package main

import (
	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/tape/media"
)

// watchedOutput has the cache give way as the archive grows, in case they share a
// disk. It cannot know where a pipe leads, so it watches the cache's free space.
type watchedOutput struct {
	*media.Output
	cache *tier.Cache
	// toCome is the estimate of what is still to be written, or 0 if there is none.
	toCome int64
	// headroom is how much may be written before the next look.
	headroom int64
}

func (w *watchedOutput) Write(blocks []byte) (int, error) {
	if device, ok := w.Device(); ok && w.toCome > 0 {
		w.cache.Expect(device, max(w.toCome-int64(len(blocks)), 0))
	}
	if w.headroom -= int64(len(blocks)); w.headroom <= 0 {
		w.headroom = w.cache.GiveWay()
	}
	n, err := w.Output.Write(blocks)
	w.toCome = max(w.toCome-int64(n), 0)
	return n, err
}

// makeRoom is the last resort when the archive's disk is full. It opens the cache
// directory for itself, since other dumps may have filled one that this dump does not use.
func (f *cacheFlags) makeRoom() bool {
	dir, err := diskcache.OpenExisting(cacheDir(f.dir), diskcache.Options{})
	if err != nil {
		return false
	}
	defer dir.Close()
	freed, _ := dir.GiveWay()
	return freed
}
