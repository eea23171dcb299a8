//go:build linux || freebsd

package mount

import (
	"math/bits"
	"sync"
)

const (
	// block is the unit in which a raw source is cached.
	block = 128 << 10
	// regionBlocks is the most blocks that are read around one: a bit each in a word.
	regionBlocks = 64
	// leastCluster is the blocks that any miss brings.
	leastCluster = 4
	// blocksPerUse is how many blocks are read for each that has been used nearby:
	// at first, and once leastRight guesses were right.
	blocksPerUse, blocksPerProvenUse = 4, 16
	// Guessing pays once leastRight guessed blocks were used, and one in
	// guessesPerRight. Both counts halve at guessMemory.
	leastRight, guessesPerRight, guessMemory = 56, 8, 1024
)

// clusters decides how much to read around a block. A seek costs as much as
// reading many blocks, so each block in use buys a few blocks of its
// surroundings. Scattered reads stay small, and a busy region is read whole.
// While guessing pays everywhere, as in a backup, so is every region.
type clusters struct {
	most int // blocks

	mu      sync.Mutex
	regions recent[int64, region]

	guesses, right int
}

// region has a bit for each block.
type region struct{ used, fetched uint64 }

func (c *clusters) pays() bool { return c.right >= leastRight && c.right*guessesPerRight >= c.guesses }

func (c *clusters) paying() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pays()
}

// note records the use of a block, and returns the blocks to read with it.
// A streaming reader has a window of its own, and gets none unless guessing pays.
func (c *clusters) note(number int64, streaming bool) (around []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key, at := number/regionBlocks, int(number%regionBlocks)
	r, _, _ := c.regions.get(key)
	if (r.fetched&^r.used)&(1<<at) != 0 {
		c.right++
	}
	r.used |= 1 << at
	perUse, pays := blocksPerUse, c.pays()
	if c.right >= leastRight {
		perUse = blocksPerProvenUse
	}
	var wanted uint64
	if r.fetched&(1<<at) == 0 && (pays || !streaming) {
		for size := leastCluster; size <= c.most; size *= 2 {
			cluster := (uint64(1)<<size - 1) << (at / size * size)
			if pays || size == leastCluster || (bits.OnesCount64(r.used&cluster)-1)*perUse >= size {
				wanted = cluster &^ r.fetched
			}
		}
	}
	r.fetched |= wanted | r.used
	if c.guesses += bits.OnesCount64(wanted &^ r.used); c.guesses >= guessMemory {
		c.guesses, c.right = c.guesses/2, c.right/2
	}
	c.regions.put(key, r, int64(bits.OnesCount64(wanted))*block)
	for ; wanted != 0; wanted &= wanted - 1 {
		around = append(around, key*regionBlocks+int64(bits.TrailingZeros64(wanted)))
	}
	return around
}
