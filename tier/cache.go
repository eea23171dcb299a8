package tier

import (
	"maps"
	"math"
	"slices"
	"sync"
	"unique"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/memcache"
)

// MinRAM is the smallest RAM budget. A smaller [Options.RAM] is raised to it.
const MinRAM = 4 << 20

// Options configures a Cache.
type Options struct {
	// RAM is the budget, in bytes, for cached pieces and buffers together.
	RAM int64
	// Dir is the directory of the disk tier. If it is empty, there is no disk tier.
	Dir string
	// Budget limits the bytes in Dir. Zero means the limit that Dir remembers, or else the default.
	Budget int64
	// Warn receives one line for each fault of the disk tier.
	Warn func(string)
}

// Cache is one RAM tier and one cache directory, shared by any number of
// volumes. It is safe for concurrent use.
type Cache struct {
	options Options
	ram     *memcache.LRU[ramKey]
	budget  budget
	// dir is opened only when a volume needs it, because opening it writes to the disk.
	dir     *diskcache.Dir
	dirOnce sync.Once

	mu      sync.Mutex
	open    map[*Volume]struct{}
	retired Stats
}

// ramKey names a piece in the RAM tier. It includes the stamp and the trust, so
// that a piece that must be read again does not find its older copy.
type ramKey struct {
	Key
	version, stamp uint64
	volume         unique.Handle[string]
	trust          Trust
}

// Open returns a cache. It cannot fail: if the directory cannot be used, the cache
// gives a warning and works without the disk tier.
func Open(o Options) *Cache {
	o.RAM = max(o.RAM, MinRAM)
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	c := &Cache{options: o, ram: memcache.New[ramKey](o.RAM), open: map[*Volume]struct{}{}}
	c.budget.free.Store(o.RAM)
	return c
}

// openDir returns nil if the directory cannot be used.
func (c *Cache) openDir() *diskcache.Dir {
	c.dirOnce.Do(func() {
		var err error
		if c.dir, err = diskcache.OpenDir(c.Dir(), diskcache.Options{Budget: c.options.Budget, Warn: c.options.Warn}); err != nil {
			c.options.Warn("going on without the disk cache: " + err.Error())
		}
	})
	return c.dir
}

// Dir returns where the disk tier lives, or "" if there is none.
func (c *Cache) Dir() string { return c.options.Dir }

// Expect tells the disk tier to leave room for bytes that the client is about to write
// to the file system with this device number. Call it after opening a volume.
func (c *Cache) Expect(device uint64, bytes int64) {
	if c.dir != nil {
		c.dir.Expect(device, bytes)
	}
}

// GiveWay shrinks the disk tier if its file system is nearly full, and returns how
// many bytes may be written before the next call. Call it after opening a volume.
func (c *Cache) GiveWay() (headroom int64) {
	if c.dir == nil {
		return math.MaxInt64
	}
	_, headroom = c.dir.GiveWay()
	return headroom
}

// RAM returns the bytes that the cache may use.
func (c *Cache) RAM() int64 { return c.options.RAM }

// Reserve counts memory that the client holds against [Options.RAM]. A negative
// number gives it back.
func (c *Cache) Reserve(bytes int64) {
	c.budget.claim(bytes)
	c.ram.Reserve(bytes)
}

// Spare returns the part of the RAM budget that is not claimed by the client, a stream or a read in progress.
func (c *Cache) Spare() int64 { return c.budget.free.Load() }

// Stats sums the counters of every volume that this cache has opened.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := c.retired
	for v := range c.open {
		total = total.plus(v.Stats(), 1)
	}
	return total
}

// Close closes the volumes that are still open, and then the directory.
func (c *Cache) Close() {
	c.mu.Lock()
	open := slices.Collect(maps.Keys(c.open))
	c.mu.Unlock()
	for _, v := range open {
		v.Close()
	}
	c.dirOnce.Do(func() {})
	if c.dir != nil {
		c.dir.Close()
		c.dir = nil
	}
}
