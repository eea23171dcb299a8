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

// Each night has a level 0 of every volume, the largest first. Together they do not fit.
func TestNightsOnOneBudget(t *testing.T) {
	nights, unit := testenv.Scale(6, 100), float64(testenv.Scale(2, 5))/100
	budget := int64(unit * 600 * mib)
	s := newSite(t)
	type tenant struct {
		*workload.AgedVolume
		image                       string
		hitRates, shares, indexKiBs []float64
	}
	var tenants []*tenant
	for _, scale := range []float64{3 * unit, 2 * unit, unit} {
		image, v := agedVolume(t, scale)
		tenants = append(tenants, &tenant{AgedVolume: v, image: image})
	}
	for night := range nights {
		for _, v := range tenants {
			must(t, v.Night())
			o := s.dumpRight(s.subject(v.image), "--cache-size", fmt.Sprint(budget))
			v.hitRates = append(v.hitRates, o.hitRate())
			if used := s.cacheBytes(""); used > budget || len(o.cacheLines()) > 0 {
				t.Fatalf("night %d: %d bytes used of %d\n%s", night, used, budget, o.log)
			}
		}
		for _, v := range tenants {
			shown := s.show(v.image)
			v.shares = append(v.shares, float64(shown.Bytes)/float64(budget))
			v.indexKiBs = append(v.indexKiBs, float64(shown.IndexBytes>>10))
		}
	}
	span := max(nights/10, 2)
	early, late := func(v []float64) float64 { return mean(v[span : 2*span]) }, func(v []float64) float64 { return mean(v[nights-span:]) }
	for i, v := range tenants {
		t.Logf("volume %d: hit rate %.2f, then %.2f; index %.0f KiB, then %.0f; share of the budget %.2f to %.2f",
			i, early(v.hitRates), late(v.hitRates), early(v.indexKiBs), late(v.indexKiBs), slices.Min(v.shares[span:]), slices.Max(v.shares[span:]))
		// A few nights of tiny volumes show no trend: which file spills first moves the rate more.
		leastHitRate := 0.02
		if testenv.Long() {
			leastHitRate = max(early(v.hitRates)*0.7, 0.1)
		}
		if late(v.hitRates) < leastHitRate || late(v.indexKiBs) > 2*early(v.indexKiBs) || slices.Min(v.shares[span:]) < 0.15 {
			t.Errorf("volume %d does not hold steady", i)
		}
	}
}
