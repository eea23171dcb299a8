package tier

import (
	"math"
	"sync"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/memcache"
)

// MinRAM is the least that [Options.RAM] is taken to be.
const MinRAM = 4 << 20

// Options configures a Cache.
type Options struct {
	// RAM is the bytes for cached pieces and for buffers.
	RAM int64
	// Dir holds the disk tier. Without it there is none.
	Dir string
	// Budget bounds Dir. Zero means what Dir remembers, or the default.
	Budget int64
	// Warn is told, in a line, of each fault of the disk tier.
	Warn func(string)
}

// Cache is one RAM tier and one cache directory, shared by any number of
// volumes. It is safe for concurrent use.
type Cache struct {
	options Options
	ram     *memcache.LRU[ramKey]
	// dir is opened by the first volume that wants it, since that writes.
	dir     *diskcache.Dir
	dirOnce sync.Once

	mu      sync.Mutex
	ids     map[string]uint32
	open    map[*Volume]struct{}
	retired Stats
}

// ramKey holds stamp and trust, so that no copy outlives the rereading of its piece.
type ramKey struct {
	Key
	version, stamp uint64
	volume         uint32
	trust          Trust
}

// Open returns a cache. It cannot fail: a directory that cannot be used costs a
// warning and the disk tier.
func Open(o Options) *Cache {
	o.RAM = max(o.RAM, MinRAM)
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	return &Cache{options: o, ram: memcache.New[ramKey](o.RAM), ids: map[string]uint32{}, open: map[*Volume]struct{}{}}
}

// openDir returns nil if the directory cannot be used.
func (c *Cache) openDir() *diskcache.Dir {
	c.dirOnce.Do(func() {
		o := &c.options
		dir, err := diskcache.OpenDir(o.Dir, diskcache.Options{Budget: o.Budget, Warn: o.Warn})
		if err != nil {
			o.Warn("going on without the disk cache: " + err.Error())
			return
		}
		c.dir = dir
	})
	return c.dir
}

// Dir returns where the disk tier lives, or "" if there is none.
func (c *Cache) Dir() string { return c.options.Dir }

// Expect tells the disk tier that so many more bytes are going to be written to the
// file system with this device number. Call it after opening a volume.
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
func (c *Cache) Reserve(bytes int64) { c.ram.Reserve(bytes) }

// Stats sums the counters of every volume that this cache has opened.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := c.retired
	for v := range c.open {
		total.add(v.Stats())
	}
	return total
}

// Close closes the volumes that are still open, and then the directory.
func (c *Cache) Close() {
	c.mu.Lock()
	var open []*Volume
	for v := range c.open {
		open = append(open, v)
	}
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

func (c *Cache) enrol(v *Volume, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.ids[name]; !known {
		c.ids[name] = uint32(len(c.ids))
	}
	v.id = c.ids[name]
	c.open[v] = struct{}{}
}

func (c *Cache) retire(v *Volume) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired.add(v.Stats())
	delete(c.open, v)
}
