//go:build linux || freebsd

package mount

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// A cluster is an aligned run of blocks. Its length is a power of two from minClusterBlocks to regionBlocks.
	minClusterBlocks, regionBlocks = 4, 64
	// blocksPerUse is how many blocks of a cluster are read for each one that has been used.
	blocksPerUse = 4
	// Guesses are accurate once at least minHits guessed blocks were used, and at least one in maxGuessesPerHit.
	// Both counts are halved at maxGuesses, so that they follow a change of workload.
	minHits, maxGuessesPerHit, maxGuesses = 56, 8, 1024
)

// clusterReadAhead decides how much of a raw source to read around a block. A seek costs as much as reading many
// blocks, so the cluster grows with the number of used blocks nearby: scattered reads stay small, and a busy region
// is read whole. While the guesses are accurate, as during a backup, every region is read whole.
type clusterReadAhead struct {
	maxBlocks int
	accurate  atomic.Bool

	mu            sync.Mutex
	regions       agingMap[int64, region]
	guesses, hits int
}

// region holds two bitmaps of regionBlocks blocks: those that were read, and those that were read or prefetched.
type region struct{ used, fetched uint64 }

// noteRead returns the blocks to prefetch with a block. A sequential reader has its own read-ahead, and gets a cluster
// only while the guesses are accurate.
func (c *clusterReadAhead) noteRead(block int64, sequential bool) (cluster []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key, at := block/regionBlocks, int(block%regionBlocks)
	r, _ := c.regions.get(key)
	if (r.fetched&^r.used)&(1<<at) != 0 {
		c.hits++
	}
	r.used |= 1 << at
	accurate := c.hits >= minHits && c.hits*maxGuessesPerHit >= c.guesses
	c.accurate.Store(accurate)
	var wanted uint64
	if r.fetched&(1<<at) == 0 && (accurate || !sequential) {
		for size := minClusterBlocks; size <= c.maxBlocks; size *= 2 {
			mask := (uint64(1)<<size - 1) << (at / size * size)
			if accurate || size == minClusterBlocks || (bits.OnesCount64(r.used&mask)-1)*blocksPerUse >= size {
				wanted = mask &^ r.fetched
			}
		}
	}
	r.fetched |= wanted | r.used
	if c.guesses += bits.OnesCount64(wanted &^ r.used); c.guesses >= maxGuesses {
		c.guesses, c.hits = c.guesses/2, c.hits/2
	}
	c.regions.put(key, r, int64(bits.OnesCount64(wanted))*blockSize)
	for ; wanted != 0; wanted &= wanted - 1 {
		cluster = append(cluster, key*regionBlocks+int64(bits.TrailingZeros64(wanted)))
	}
	return cluster
}
