// Package memcache is the RAM tier: an LRU of byte slices under a byte budget.
//
// Buffers that live outside it, such as a read window, can reserve a part of
// the same budget, so that one number bounds them all.
package memcache

import "sync"

// entryCost is the memory that the map and the list use for each entry.
const entryCost = 192

// LRU is safe for concurrent use. It shares the slices that it is given and
// returns, so nobody may write to them.
type LRU[K comparable] struct {
	mu       sync.Mutex
	budget   int64
	used     int64
	reserved int64
	entries  map[K]*entry[K]
	// ring is the head of a circular list. Its next entry is the newest, and its previous entry the oldest.
	ring entry[K]
}

type entry[K comparable] struct {
	prev, next *entry[K]
	key        K
	data       []byte
}

func (e *entry[K]) cost() int64 { return int64(cap(e.data)) + entryCost }

func (e *entry[K]) unlink() { e.prev.next, e.next.prev = e.next, e.prev }

// New returns an empty LRU that holds at most budget bytes.
func New[K comparable](budget int64) *LRU[K] {
	c := &LRU[K]{budget: budget, entries: map[K]*entry[K]{}}
	c.ring.prev, c.ring.next = &c.ring, &c.ring
	return c
}

// Get returns the key's bytes, and makes it the newest entry.
func (c *LRU[K]) Get(key K) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries[key]
	if !ok {
		return nil, false
	}
	e.unlink()
	c.linkNewest(e)
	return e.data, true
}

// Put adds or replaces an entry, and evicts the oldest ones to make room.
func (c *LRU[K]) Put(key K, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.entries[key]; ok {
		c.remove(old)
	}
	e := &entry[K]{key: key, data: data}
	if e.cost() > c.budget-c.reserved {
		return
	}
	c.entries[key] = e
	c.used += e.cost()
	c.linkNewest(e)
	c.evict()
}

// Reserve takes bytes out of the budget, evicting as needed. A negative number
// gives them back.
func (c *LRU[K]) Reserve(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved += bytes
	c.evict()
}

// Unreserved returns the part of the budget that entries may fill.
func (c *LRU[K]) Unreserved() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.budget - c.reserved
}

func (c *LRU[K]) linkNewest(e *entry[K]) {
	e.prev, e.next = &c.ring, c.ring.next
	e.prev.next, e.next.prev = e, e
}

func (c *LRU[K]) remove(e *entry[K]) {
	e.unlink()
	delete(c.entries, e.key)
	c.used -= e.cost()
}

func (c *LRU[K]) evict() {
	for c.used > 0 && c.used+c.reserved > c.budget {
		c.remove(c.ring.prev)
	}
}
