package ufs

// Add adds to b the inodes of other, which is as long.
func (b Bitmap) Add(other Bitmap) {
	for ino := range other.All() {
		b.Set(ino)
	}
}
