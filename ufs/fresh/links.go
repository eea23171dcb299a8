package fresh

import "github.com/warmdump/warmdump/ufs"

// LinkCheck says whether a reader compares the directories with the inodes' link counts.
// Rule 6 demands that, because fsck rewrites directories without changing their inodes.
type LinkCheck uint8

const (
	// LinksUnchecked means that the reader makes no such comparison.
	LinksUnchecked LinkCheck = iota
	// LinksChecked means that the reader compares them, and starts again if they differ.
	LinksChecked
	// LinksDiffer means that they did differ.
	LinksDiffer
)

// RefutesDirectories reports whether the directories must be read again from the source. sum is the
// total of [LinkCounts.Sum] over all of them, and anyCached says that some came from the cache.
func (d *Decision) RefutesDirectories(links *LinkCounts, sum uint64, anyCached bool) bool {
	return sum != links.want && anyCached && !d.Discard
}

// LinkCounts checks directories against the inodes' link counts and types. To save
// memory it keeps one weighted sum, and not a count for each inode.
type LinkCounts struct {
	want uint64
	// exempt has the kernel's own files, some of which have a link but no name.
	exempt map[ufs.Ino]bool
}

// Add counts an inode's links.
func (c *LinkCounts) Add(s *ufs.Superblock, in *ufs.Inode) {
	if !s.KernelWritten(in) {
		c.want += uint64(in.Links) * weight(s, in.Ino, in.Mode.EntryType())
		return
	}
	if c.exempt == nil {
		c.exempt = map[ufs.Ino]bool{}
	}
	c.exempt[in.Ino] = true
}

// Sum adds up one directory's entries. A damaged entry makes the total differ.
func (c *LinkCounts) Sum(s *ufs.Superblock, directory []byte) (sum uint64) {
	for e, err := range s.DirFormat().Entries(directory) {
		if err != nil {
			sum++
		} else if e.Ino != ufs.WhiteoutIno && !c.exempt[e.Ino] {
			sum += weight(s, e.Ino, e.Type)
		}
	}
	return sum
}

func weight(s *ufs.Superblock, ino ufs.Ino, entryType uint8) uint64 {
	if s.DirFormat().Old {
		entryType = 0
	}
	return mix(uint64(ino)<<8 | uint64(entryType))
}
