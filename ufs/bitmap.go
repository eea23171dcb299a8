package ufs

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// Bitmap is a set of inodes, laid out like dump's maps: inode i is bit (i-1)%8 of byte (i-1)/8.
type Bitmap []byte

// NewBitmap returns an empty set with room for inodes 1 to inodes.
func NewBitmap(inodes int64) Bitmap { return make(Bitmap, (inodes+7)/8) }

// Set adds ino, for which b must have room.
func (b Bitmap) Set(ino Ino) { b[(ino-1)/8] |= 1 << ((ino - 1) % 8) }

// Clear removes ino, for which b must have room.
func (b Bitmap) Clear(ino Ino) { b[(ino-1)/8] &^= 1 << ((ino - 1) % 8) }

// Has reports whether ino is in b. The number may be out of range.
func (b Bitmap) Has(ino Ino) bool {
	return ino != 0 && int((ino-1)/8) < len(b) && b[(ino-1)/8]&(1<<((ino-1)%8)) != 0
}

// All yields the inodes of b in rising order.
func (b Bitmap) All() iter.Seq[Ino] {
	return func(yield func(Ino) bool) {
		for i, c := range b {
			for ; c != 0; c &= c - 1 {
				if !yield(1 + Ino(i*8+bits.TrailingZeros8(c))) {
					return
				}
			}
		}
	}
}

// Count returns the number of inodes in b.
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

// Without returns a new set of the inodes that are in b and not in other. The two must have the same length.
func (b Bitmap) Without(other Bitmap) Bitmap {
	return b.combine(other, func(x, y byte) byte { return x &^ y })
}

// And returns a new set of the inodes that are in both b and other. The two must have the same length.
func (b Bitmap) And(other Bitmap) Bitmap {
	return b.combine(other, func(x, y byte) byte { return x & y })
}

// Add adds the inodes of other to b. The two must have the same length.
func (b Bitmap) Add(other Bitmap) {
	for ino := range other.All() {
		b.Set(ino)
	}
}

func (b Bitmap) combine(other Bitmap, op func(x, y byte) byte) Bitmap {
	result := make(Bitmap, len(b))
	for i, x := range b {
		if x != 0 { // Pages of the result that are never written take no memory.
			result[i] = op(x, other[i])
		}
	}
	return result
}

// rankStep is the number of a bitmap's bytes that each running count in Ranks covers.
const rankStep = 64

// Ranks numbers the inodes of a set from 0, so that a table about them needs no room for other inodes.
type Ranks struct {
	set    Bitmap
	before []uint32
}

// Ranks builds the index of b, which must not change afterwards.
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
