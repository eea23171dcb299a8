package volume

import (
	"context"
	"sync"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Audit reads every piece of the volume from the source. It calls check with each, and with
// the key and version under which the cache would hold it. It changes nothing in the cache.
func Audit(ctx context.Context, t *locate.Target, cache *tier.Cache, check func(key tier.Key, version uint64, data []byte)) error {
	// Indirect blocks are read on the planner's goroutine, and data on this one.
	var oneAtATime sync.Mutex
	v, err := Open(ctx, t, Options{Cache: cache, audit: func(key tier.Key, version uint64, data []byte) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		check(key, version, data)
	}})
	if err != nil {
		return err
	}
	defer v.Close()
	for _, err := range v.Read(ctx, v.InUse) {
		if err != nil {
			return err
		}
	}
	return nil
}
