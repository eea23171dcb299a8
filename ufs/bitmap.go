package ufs

import (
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

// Has reports whether ino is in b. Any number may be asked for.
func (b Bitmap) Has(ino Ino) bool {
	return ino != 0 && int((ino-1)/8) < len(b) && b[(ino-1)/8]&(1<<((ino-1)%8)) != 0
}

// All yields the inodes of b in rising order.
func (b Bitmap) All() iter.Seq[Ino] {
	return func(yield func(Ino) bool) {
		for i := range setBits(b) {
			if !yield(Ino(i + 1)) {
				return
			}
		}
	}
}

func setBits(b []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, c := range b {
			for ; c != 0; c &= c - 1 {
				if !yield(i*8 + bits.TrailingZeros8(c)) {
					return
				}
			}
		}
	}
}
