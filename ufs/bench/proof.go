package bench

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// tolerance is the share of the data that may be in the wrong place. Every volume has a few files that are never cached.
const tolerance = 0.02

// checkCounters returns the reason why a run's counters do not fit its mode, or "" if they do.
func (b *bench) checkCounters(mode Mode, r outcome) string {
	data := float64(b.volume.DataBytes)
	share := func(bytes int64) float64 { return float64(bytes) / max(data, 1) }
	only := func(bytes int64, place string) string {
		return fmt.Sprintf("only %.0f%% of the data came from %s", math.Floor(100*share(bytes)), place)
	}
	short := func(bytes int64) bool { return float64(bytes) < (1-tolerance)*data }
	switch {
	case mode == Uncached || mode == Cold:
		if short(r.MissBytes) {
			return only(r.MissBytes, "the source")
		} else if mode == Cold && r.WrittenBytes == 0 {
			return "nothing was written to the cache: " + b.whyNotCached()
		}
	case mode != WarmRAM:
		if short(r.DiskHitBytes) {
			return only(r.DiskHitBytes, "the cache: "+b.whyNotCached())
		}
	case short(r.RAMHitBytes):
		cause := b.whyNotCached()
		if b.volume.DataBytes > b.Cache.RAM || share(r.DiskHitBytes) > tolerance {
			cause = fmt.Sprintf("%s of data and the buffers do not fit in -C %d", humanize.IBytes(uint64(data)), b.Cache.RAM>>20)
		}
		return only(r.RAMHitBytes, "RAM: "+cause)
	}
	return ""
}

// whyNotCached says what kept data out of the disk tier.
func (b *bench) whyNotCached() string {
	if len(b.cacheMessages) > 0 {
		return strings.Join(b.cacheMessages, "; ")
	}
	listing := list(b.cacheDir())
	for _, v := range listing.Volumes {
		if v.Counters.Refused > 0 {
			return fmt.Sprintf("%s of data do not fit in a cache of %s", humanize.IBytes(uint64(b.volume.DataBytes)), humanize.IBytes(uint64(listing.Limit)))
		}
	}
	return "the freshness rules keep the rest out of the cache, as they do files that were changed just now"
}
