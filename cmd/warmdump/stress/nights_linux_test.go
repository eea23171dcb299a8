package stress

import (
	"fmt"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v / float64(len(values))
	}
	return sum
}

// Every night has a level 0 of three volumes, whose files add up to five times the budget. A cache that evicted by
// recency would get almost no hits from such a loop. Each volume is due a third of the budget, and must be served at
// least three quarters of that many bytes on an average night. For the largest volume, that is a hit rate of 10%.
func TestNightsOnOneBudget(t *testing.T) {
	nights, unit := testenv.Scale(6, 100), float64(testenv.Scale(2, 5))/100
	budget := int64(unit * 600 * mib)
	leastHitBytes := float64(budget) / 3 * 0.75
	flags := []string{"--cache-size", fmt.Sprint(budget)}
	if !testenv.Long() {
		// A dump misses the records that it looks up while the cache file is being compacted. With a window larger
		// than these small volumes, it could look up all of them in that moment.
		flags = append(flags, "-C", "4")
	}
	s := newSite(t)
	type history struct {
		*workload.AgedVolume
		image                                 string
		hitBytes, hitRates, shares, indexKiBs []float64
	}
	var volumes []*history
	for _, scale := range []float64{3 * unit, 2 * unit, unit} {
		image, v := agedVolume(t, scale)
		volumes = append(volumes, &history{AgedVolume: v, image: image})
	}
	for night := range nights {
		for _, v := range volumes {
			must(t, v.Night())
			o := s.dumpAndCompare(s.reference(v.image), flags...)
			v.hitBytes, v.hitRates = append(v.hitBytes, float64(o.DiskHitBytes)), append(v.hitRates, o.hitRate())
			if used := s.cacheBytes(""); used > budget || len(o.cacheLines()) > 0 {
				t.Fatalf("night %d: %d bytes used of %d\n%s", night, used, budget, o.log)
			}
		}
		for _, v := range volumes {
			shown := s.show(v.image)
			v.shares = append(v.shares, float64(shown.Bytes)/float64(budget))
			v.indexKiBs = append(v.indexKiBs, float64(shown.IndexBytes>>10))
		}
	}
	// The first span of nights fills the cache. The second is compared with the last.
	span := max(nights/10, 2)
	early := func(v []float64) float64 { return mean(v[span : 2*span]) }
	late := func(v []float64) float64 { return mean(v[nights-span:]) }
	for i, v := range volumes {
		hitBytes, shares := mean(v.hitBytes[span:]), v.shares[span:]
		t.Logf("volume %d: hits of %.1f MiB a night; hit rate %.2f, then %.2f; index %.0f KiB, then %.0f; share of the budget %.2f to %.2f",
			i, hitBytes/mib, early(v.hitRates), late(v.hitRates), early(v.indexKiBs), late(v.indexKiBs), slices.Min(shares), slices.Max(shares))
		if hitBytes < leastHitBytes {
			t.Errorf("volume %d: want hits of at least %.1f MiB a night", i, leastHitBytes/mib)
		}
		// Only the long test has enough nights to show a trend in the hit rate.
		declines := testenv.Long() && late(v.hitRates) < max(early(v.hitRates)*0.7, 0.1)
		if declines || late(v.indexKiBs) > 2*early(v.indexKiBs) || slices.Min(shares) < 0.15 {
			t.Errorf("volume %d does not hold steady", i)
		}
	}
}
