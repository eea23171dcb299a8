package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"
	"github.com/spf13/pflag"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
)

const (
	maxDefaultRAM = 256 << 20
	maxRAMMiB     = 1 << 24
)

// cacheFlags are the flags of every command that reads through the cache.
type cacheFlags struct {
	ramMiB           int64
	dir, size, stats string
	noCache, refresh bool
}

func registerCacheDir(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "cache-dir", "", "keep the disk tier in `DIR` (default $WARMDUMP_CACHE_DIR, else /var/cache/warmdump for root, else in the user's cache directory)")
}

// cacheDir resolves the value of --cache-dir.
func cacheDir(flag string) string {
	return cmp.Or(flag, os.Getenv("WARMDUMP_CACHE_DIR"), diskcache.DefaultDir())
}

func (f *cacheFlags) register(flags *pflag.FlagSet) {
	flags.Int64VarP(&f.ramMiB, "ram", "C", 0, "`MIB` of RAM for blocks and buffers (default 256, or an eighth of a small machine's or container's)")
	registerCacheDir(flags, &f.dir)
	flags.StringVar(&f.size, "cache-size", "", "the cache directory's budget, a `SIZE` such as 20G, which it remembers (default 10GiB)")
	flags.BoolVar(&f.noCache, "no-cache", false, "go without the disk tier")
	flags.BoolVar(&f.refresh, "refresh", false, "read everything from the source, and renew the cache")
	flags.StringVar(&f.stats, "stats", "", "write counters to `FILE` as JSON at exit")
}

var hostDefaultRAM = sync.OnceValue(func() int64 { return defaultRAM(memory.TotalMemory(), memlimit.FromCgroup) })

// defaultRAM returns the default of -C in bytes: an eighth of the machine's memory or of the cgroup's limit, whichever
// is smaller, up to maxDefaultRAM. A machine size of 0 is unknown. The provider fails if there is no limit.
func defaultRAM(machine uint64, cgroup memlimit.Provider) int64 {
	available := cmp.Or(machine, math.MaxUint64)
	if limit, err := cgroup(); err == nil {
		available = min(available, limit)
	}
	return int64(min(available/8, maxDefaultRAM))
}

func (f *cacheFlags) options(warn func(string)) (tier.Options, error) {
	if f.ramMiB < 0 || f.ramMiB > maxRAMMiB {
		return tier.Options{}, fmt.Errorf("-C %d is not between 0 and %d MiB", f.ramMiB, maxRAMMiB)
	}
	o := tier.Options{RAM: cmp.Or(f.ramMiB<<20, hostDefaultRAM()), Warn: warn}
	if f.size != "" {
		var err error
		if o.Budget, err = diskcache.ParseSize(f.size); err != nil {
			return o, fmt.Errorf("--cache-size: %w", err)
		}
	}
	if f.noCache && f.refresh {
		return o, errors.New("--refresh renews the disk tier, so it cannot go with --no-cache")
	}
	if !f.noCache {
		o.Dir = cacheDir(f.dir)
	}
	return o, nil
}

func (f *cacheFlags) open(warn func(string)) (*tier.Cache, error) {
	o, err := f.options(warn)
	if err != nil {
		return nil, err
	}
	limitGarbage()
	return tier.Open(o), nil
}
