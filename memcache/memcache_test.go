package memcache

import (
	"slices"
	"testing"
)

const unit = 1000 + entryCost

func held(c *LRU[int]) (keys []int) {
	for e := c.ring.next; e != &c.ring; e = e.next {
		keys = append(keys, e.key)
	}
	return keys
}

func TestEvictsTheLeastRecentlyUsed(t *testing.T) {
	c := New[int](3 * unit)
	for key := range 3 {
		c.Put(key, make([]byte, 1000))
	}
	c.Get(0)
	c.Put(3, make([]byte, 1000))
	c.Put(3, make([]byte, 1000))
	if got, want := held(c), []int{3, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("holds %v, want %v", got, want)
	}
	if _, ok := c.Get(1); ok {
		t.Error("an evicted entry is served")
	}
}

func TestReservationsShareTheBudget(t *testing.T) {
	c := New[int](3 * unit)
	for key := range 3 {
		c.Put(key, make([]byte, 1000))
	}
	c.Reserve(2 * unit)
	c.Put(9, make([]byte, 2000))
	if got := held(c); !slices.Equal(got, []int{2}) {
		t.Errorf("holds %v, want only the newest entry that fits", got)
	}
	c.Reserve(-2 * unit)
	if got := c.Unreserved(); got != 3*unit {
		t.Errorf("%d bytes are unreserved, want %d", got, 3*unit)
	}
}
