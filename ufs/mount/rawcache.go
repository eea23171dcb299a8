//go:build linux || freebsd

package mount

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
)

// rawCache is a raw source behind the cache.
type rawCache struct {
	*tier.Volume
	// version is the version of every block.
	version uint64
	// onDisk says that blocks go to the disk tier too.
	onDisk        bool
	sourceChanged func() bool
}

func openRawCache(src *source.File, name, version string, o Options) *rawCache {
	identity, settled := src.Identity()
	r := &rawCache{version: identity, sourceChanged: func() bool { return identity != 0 && !src.Is(identity) }}
	if version != "" {
		r.version = xxh3.HashStringSeed(version, uint64(src.Size()))
	}
	persistent := settled || version != ""
	if !persistent && o.Cache.Dir() != "" {
		o.Log("using RAM only, since nothing would tell a later run that the source has changed; --source-version names its contents")
	}
	r.Volume = o.Cache.Volume(RawPrefix+name, src, tier.VolumeOptions{Kind: "mount --raw", RAMOnly: !persistent})
	r.SetGuard(func() bool { return !r.sourceChanged() })
	if disk := r.Disk(); disk != nil {
		r.onDisk = true
		state := binary.LittleEndian.AppendUint64(nil, r.version)
		if old := disk.State(); o.Refresh || !bytes.Equal(old, state) {
			if old != nil && !o.Refresh {
				o.Log("starting cold: the source is not the version that was cached")
			}
			disk.Reset()
			disk.SetState(state)
		}
	}
	return r
}
