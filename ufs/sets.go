package ufs

import (
	"encoding/binary"
	"math/bits"
)

// rankStep is how many bytes of a bitmap share a running count.
const rankStep = 64

// Ranks numbers the inodes of a set from 0, so that a table about them needs no
// room for the others. The set must not change afterwards.
type Ranks struct {
	set    Bitmap
	before []uint32
}

// Ranks indexes b.
func (b Bitmap) Ranks() Ranks {
	r := Ranks{set: b, before: make([]uint32, len(b)/rankStep+1)}
	for i := 1; i < len(r.before); i++ {
		r.before[i] = r.before[i-1] + uint32(b[(i-1)*rankStep:i*rankStep].Count())
	}
	return r
}

// Of returns how many inodes of the set lie below ino, and whether ino is in it.
func (r Ranks) Of(ino Ino) (int, bool) {
	if !r.set.Has(ino) {
		return 0, false
	}
	at := int((ino - 1) / 8)
	whole := r.set[at/rankStep*rankStep : at].Count()
	return int(r.before[at/rankStep]) + int(whole) + bits.OnesCount8(r.set[at]&(1<<((ino-1)%8)-1)), true
}

// Count is the number of inodes in b.
func (b Bitmap) Count() int64 {
	var n int
	for ; len(b) >= 8; b = b[8:] {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(b))
	}
	for _, c := range b {
		n += bits.OnesCount8(c)
	}
	return int64(n)
}

// Without returns a new set of the inodes that are in b and not in other, which is as long.
func (b Bitmap) Without(other Bitmap) Bitmap {
	return b.combine(other, func(x, y byte) byte { return x &^ y })
}

// And returns a new set of the inodes that are in both b and other, which is as long.
func (b Bitmap) And(other Bitmap) Bitmap {
	return b.combine(other, func(x, y byte) byte { return x & y })
}

// Add adds to b the inodes of other, which is as long.
func (b Bitmap) Add(other Bitmap) {
	for ino := range other.All() {
		b.Set(ino)
	}
}

func (b Bitmap) combine(other Bitmap, op func(x, y byte) byte) Bitmap {
	result := make(Bitmap, len(b))
	for i, x := range b {
		if x != 0 { // pages that stay untouched take no memory
			result[i] = op(x, other[i])
		}
	}
	return result
}
