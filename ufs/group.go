package ufs

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math/bits"
)

// The ways in which a group's header can be damaged. Its inodes may well be sound.
var (
	ErrBadGroup  = errors.New("not a cylinder group header")
	ErrGroupHash = errors.New("the header fails its check-hash")
)

// Group is what a cylinder group's header says of its inodes, which are counted from 0 within the group.
type Group struct {
	// Initialised is how many inodes may be looked at. UFS2 leaves the rest as newfs found the disk.
	Initialised int
	// UsedBelow is one more than the last inode that is marked as used.
	UsedBelow int

	used []byte
}

const (
	magicGroup  = 0x090255
	groupFields = 168

	// 4.2BSD's header has fixed tables, and its magic after them.
	oldGroupUsedAt  = 724
	oldGroupMagicAt = 980
)

// ParseGroup parses the bytes at GroupExtent(g), and keeps no reference to them.
// With ErrGroupHash the group is returned too, for what it is worth; with ErrBadGroup it is nil.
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
	if s.hashes&hashGroup != 0 && !s.hashHolds(raw, 132) {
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

// UsedInodes yields the inodes that are marked as used, rising. Group 0 marks the reserved 0 and 1 too.
func (g *Group) UsedInodes() iter.Seq[int] { return setBits(g.used) }
