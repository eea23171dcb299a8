package volume

import (
	"context"
	"sync"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Audit reads every piece of the volume from the source and shows it to check,
// under the key and version that the cache would hold it by. It changes nothing
// in the cache.
func Audit(ctx context.Context, t *locate.Target, cache *tier.Cache, check func(key tier.Key, version uint64, data []byte)) error {
	var oneAtATime sync.Mutex // block maps are met a stage before data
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
