package volume

import (
	"context"

	"warmdump/tier"
	"warmdump/ufs/volume/locate"
)

// Audit reads every piece of the volume from the source and shows it to check,
// under the key and version that the cache would hold it by. It changes nothing
// in the cache. check may be called from several goroutines.
func Audit(ctx context.Context, t *locate.Target, cache *tier.Cache, check func(key tier.Key, version uint64, data []byte)) error {
	v, err := Open(ctx, t, Options{Cache: cache, audit: check})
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
