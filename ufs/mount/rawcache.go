//go:build linux || freebsd

package mount

import (
	"context"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs/fresh"
)

// rawCache is a raw source behind the cache.
type rawCache struct {
	*tier.Volume
	// version is the version of every block.
	version       uint64
	sourceChanged func() bool
}

func openRawCache(src source.Source, name, version string, o Options) *rawCache {
	today := fresh.Raw{Size: src.Size(), NamedVersion: version, Refresh: o.Refresh}
	today.Identity, today.Reliable = src.Identity()
	if !today.Provable() && o.Cache.Dir() != "" {
		o.Log(string(fresh.RawUnproven))
	}
	v := o.Cache.Volume(RawPrefix+name, src, tier.VolumeOptions{Kind: "mount --raw", RAMOnly: !today.Provable()})
	state, discard, why := today.Decide(v.State())
	if why != "" {
		o.Log(string(why))
	}
	v.SetState(state, discard)
	changed := func() bool { return today.Identity != 0 && !src.HasIdentity(today.Identity) }
	v.SetGuard(func(context.Context) bool { return !changed() })
	return &rawCache{Volume: v, version: today.Version(), sourceChanged: changed}
}
