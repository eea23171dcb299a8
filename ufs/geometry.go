package ufs

import (
	"cmp"
	"fmt"
)

// A volume or an inode outside these limits is refused. Each limit is the format's own, or far above any real volume.
const (
	MinBlockSize = 4096
	MaxBlockSize = 65536
	MinFragSize  = 512
	MaxGroups    = 1 << 22 // So many groups hold 2.5 PiB at newfs's default group size.
	MaxInodes    = 1 << 32
	MaxDirSize   = 1<<31 - 1
	MaxLinkSize  = 4096 // No host allows a longer target for a symlink. The BSDs allow 1023 bytes.
)

const (
	directBlocks   = 12
	indirectLevels = 3
)

// layout says where the cylinder groups and their parts lie. Positions are in fragments.
type layout struct {
	frags, groupFrags    int64
	headerAt, inodesAt   int64 // headerAt and inodesAt count from the start of a group.
	stagger, staggerMask int64
	headerBytes          int
	pointerSize          int
	mapped               [indirectLevels + 1]int64 // mapped holds the result of BytesMapped for each level.
	maxFileSize          int64
}

func (s *Superblock) parseGeometry() error {
	raw := s.Raw
	block, frag := s.i32(raw, 48), s.i32(raw, 52)
	if err := cmp.Or(
		powerOfTwo("fs_bsize", block, MinBlockSize, MaxBlockSize),
		powerOfTwo("fs_fsize", frag, max(MinFragSize, block/8), block),
	); err != nil {
		return err
	}
	groups, inodes, header := s.i32(raw, 44), s.i32(raw, 184), s.i32(raw, 160)
	s.BlockSize, s.FragSize, s.pointerSize = int(block), int(frag), 4*s.Version
	s.Groups, s.InodesPerGroup, s.headerBytes = int(groups), int(inodes), int(header)
	s.headerAt, s.inodesAt, s.groupFrags = s.i32(raw, 12), s.i32(raw, 16), s.i32(raw, 188)
	if s.Version == 1 {
		s.frags, s.stagger, s.staggerMask = s.i32(raw, 36), s.i32(raw, 24), ^s.i32(raw, 28)
	} else {
		s.frags = s.i64(raw, 1080)
	}
	pointers := block / int64(s.pointerSize)
	tableFrags := (inodes*int64(s.InodeSize) + frag - 1) / frag
	if err := cmp.Or(
		equal("fs_frag", s.i32(raw, 56), block/frag),
		equal("fs_nindir", s.i32(raw, 116), pointers),
		equal("fs_inopb", s.i32(raw, 120), block/int64(s.InodeSize)),
		inRange("fs_ncg", groups, 1, MaxGroups),
		// A group's bitmaps lie in one block.
		inRange("fs_fpg", s.groupFrags, 1, 8*block),
		inRange("fs_ipg", inodes, RootIno+1, min(8*block, MaxInodes/max(groups, 1))),
		inRange("fs_size", s.frags, (groups-1)*s.groupFrags+1, groups*s.groupFrags),
		inRange("fs_cgsize", header, groupFields+(inodes+7)/8, block+frag),
		inRange("fs_cblkno", s.headerAt, 1, s.groupFrags),
		inRange("fs_iblkno", s.inodesAt, s.headerAt+block/frag, s.groupFrags),
		inRange("fs_dblkno", s.i32(raw, 20), s.inodesAt+tableFrags, s.frags-(groups-1)*s.groupFrags),
		inRange("fs_old_cgoffset", s.stagger, 0, s.groupFrags),
	); err != nil {
		return err
	}
	for g := 1; s.stagger != 0 && g < s.Groups; g++ {
		if s.groupStart(g)+s.inodesAt+tableFrags > min(s.frags, int64(g+1)*s.groupFrags) {
			return fmt.Errorf("%w: fs_old_cgoffset %d moves the inodes of group %d out of it", ErrGeometry, s.stagger, g)
		}
	}
	s.Size = s.frags * frag
	s.mapped[0], s.maxFileSize = block, directBlocks*block
	for level := 1; level <= indirectLevels; level++ {
		s.mapped[level] = s.mapped[level-1] * pointers
		s.maxFileSize += s.mapped[level]
	}
	return nil
}

func inRange(field string, value, least, most int64) error {
	switch {
	case value < least:
		return fmt.Errorf("%w: %s is %d, below %d", ErrGeometry, field, value, least)
	case value > most:
		return fmt.Errorf("%w: %s is %d, above %d", ErrGeometry, field, value, most)
	}
	return nil
}

func equal(field string, value, want int64) error { return inRange(field, value, want, want) }

func powerOfTwo(field string, value, least, most int64) error {
	if value&(value-1) != 0 {
		return fmt.Errorf("%w: %s is %d, not a power of two", ErrGeometry, field, value)
	}
	return inRange(field, value, least, most)
}

// groupStart returns the fragment from which a group's parts are counted.
// Old volumes stagger the groups, so that the headers do not all lie on one platter.
func (s *Superblock) groupStart(g int) int64 {
	return int64(g)*s.groupFrags + s.stagger*(int64(g)&s.staggerMask)
}

// Inodes returns the number of inodes, used or not. They are numbered from 0.
func (s *Superblock) Inodes() int64 { return int64(s.Groups) * int64(s.InodesPerGroup) }

// GroupExtent returns where group g's header lies.
func (s *Superblock) GroupExtent(g int) Extent {
	return Extent{(s.groupStart(g) + s.headerAt) * int64(s.FragSize), int64(roundUp(s.headerBytes, s.FragSize))}
}

// InodeOffset returns where an inode lies. A group's inodes are contiguous.
func (s *Superblock) InodeOffset(ino Ino) int64 {
	g, i := ino/Ino(s.InodesPerGroup), ino%Ino(s.InodesPerGroup)
	return (s.groupStart(int(g))+s.inodesAt)*int64(s.FragSize) + int64(i)*int64(s.InodeSize)
}
