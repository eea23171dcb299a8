package ufs

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
)

// These errors report a damaged group header. The group's inodes may still be valid.
var (
	ErrBadGroup  = errors.New("not a cylinder group header")
	ErrGroupHash = errors.New("the header fails its check-hash")
)

// Group holds what a cylinder group's header says about its inodes, which are numbered from 0 within the group.
type Group struct {
	// Initialised is how many inodes are safe to parse. On UFS2 the rest hold whatever was on the disk before newfs.
	Initialised int
	// UsedBelow is one more than the last inode that is marked as used.
	UsedBelow int

	used []byte
}

const (
	magicGroup  = 0x090255
	groupFields = 168

	// In 4.2BSD's header the tables have fixed offsets, and the magic number follows them.
	oldGroupUsedAt  = 724
	oldGroupMagicAt = 980
)

// ParseGroup parses the bytes at GroupExtent(g), and keeps no reference to them.
// With ErrGroupHash it also returns the group, which may be wrong. With ErrBadGroup the group is nil.
func (s *Superblock) ParseGroup(g int, raw []byte) (*Group, error) {
	if len(raw) < s.headerBytes {
		return nil, badGroup(g, "its length", int64(len(raw)))
	}
	raw = raw[:s.headerBytes]
	usedAt := s.i32(raw, 92)
	if magic := s.u32(raw, 4); magic != magicGroup {
		if !s.oldFormat || len(raw) < oldGroupMagicAt+4 || s.u32(raw, oldGroupMagicAt) != magicGroup {
			return nil, badGroup(g, "cg_magic", int64(magic))
		}
		usedAt = oldGroupUsedAt
	}
	if number := s.i32(raw, 12); number != int64(g) {
		return nil, badGroup(g, "cg_cgx", number)
	}
	usedEnd := usedAt + int64(s.InodesPerGroup+7)/8
	if usedAt < groupFields || usedEnd > int64(len(raw)) {
		return nil, badGroup(g, "cg_iusedoff", usedAt)
	}
	group := &Group{Initialised: s.InodesPerGroup}
	group.setUsed(raw[usedAt:usedEnd], s.InodesPerGroup)
	if s.Version == 2 {
		initialised := s.i32(raw, 120)
		if initialised < 0 {
			return nil, badGroup(g, "cg_initediblk", initialised)
		}
		group.Initialised = max(min(int(initialised), s.InodesPerGroup), group.UsedBelow)
	}
	if s.hashes&hashGroup != 0 && !s.hashMatches(raw, 132) {
		return group, fmt.Errorf("group %d: %w", g, ErrGroupHash)
	}
	return group, nil
}

func badGroup(g int, field string, value int64) error {
	return fmt.Errorf("group %d: %w: %s is %d", g, ErrBadGroup, field, value)
}

func (g *Group) setUsed(bitmap []byte, inodes int) {
	g.used = bytes.Clone(bitmap)
	g.used[len(bitmap)-1] &= 0xff >> (len(bitmap)*8 - inodes)
	g.used = bytes.TrimRight(g.used, "\x00")
	if n := len(g.used); n > 0 {
		g.UsedBelow = n*8 - bits.LeadingZeros8(g.used[n-1])
	}
}

// Used reports whether the group's bitmap marks its i'th inode as used.
func (g *Group) Used(i int) bool { return i >= 0 && i < g.UsedBelow && g.used[i/8]&(1<<(i%8)) != 0 }
