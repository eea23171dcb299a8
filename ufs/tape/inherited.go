package tape

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
)

// InodeClasses is how many classes Inherited sorts inodes into, by the remainder of their numbers.
const InodeClasses = 64

// Inherited sums up the inodes that an incremental leaves to older archives. A base
// that is known by its date alone may hold other states of them, after a rollback
// or a step of the clock. Restore notices that by making the same sum.
type Inherited struct {
	// Skipped has a bit for each class that is not summed, because the archives may hold
	// any copy of one of its inodes: one that is under nodump, the kernel's own, or unreadable.
	Skipped uint64
	// Sum adds up the Fingerprint of each inherited inode in the other classes.
	Sum uint32
}

// Skip leaves an inode's class out.
func (i *Inherited) Skip(ino ufs.Ino) { i.Skipped |= 1 << (ino % InodeClasses) }

// Covers reports whether an inode's class is summed.
func (i *Inherited) Covers(ino ufs.Ino) bool { return i.Skipped>>(ino%InodeClasses)&1 == 0 }

// Fingerprint hashes those attributes that every dump archives alike.
func Fingerprint(a *ufs.Attr) uint32 {
	var facts [18]byte
	binary.LittleEndian.PutUint32(facts[0:], uint32(a.Ino))
	binary.LittleEndian.PutUint32(facts[4:], uint32(a.Mtime.Sec))
	binary.LittleEndian.PutUint16(facts[8:], uint16(a.Mode))
	if a.Mode.Type() == ufs.TypeFile {
		binary.LittleEndian.PutUint64(facts[10:], uint64(a.Size))
	}
	return uint32(xxh3.Hash(facts[:]))
}
