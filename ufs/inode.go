package ufs

import (
	"errors"
	"fmt"
	"math"

	"github.com/zeebo/xxh3"
)

// These errors report a damaged inode. After ErrInodeHash or ErrAttrSize, its file can still be read.
var (
	ErrBadInode  = errors.New("impossible inode")
	ErrInodeHash = errors.New("the inode fails its check-hash")
	ErrAttrSize  = errors.New("impossible size of extended attributes")
)

const inodeHashAt = 244

// ParseInode parses the inode at the start of raw, without allocating; into.Raw aliases raw.
// A free inode has mode 0 and is not an error. The result is filled in even if there is an error,
// but an impossible ExtSize becomes 0, and Size is 0 after ErrBadInode.
func (s *Superblock) ParseInode(ino Ino, raw []byte, into *Inode) error {
	*into = Inode{Attr: Attr{Ino: ino}}
	if len(raw) < s.InodeSize {
		return fmt.Errorf("%w: only %d bytes", ErrBadInode, len(raw))
	}
	raw = raw[:s.InodeSize]
	into.Raw = raw
	if into.Mode = Mode(s.u16(raw, 0)); into.Mode == 0 {
		return nil
	}
	into.Links = int32(s.u16(raw, 2))
	var sectors int64
	if s.Version == 1 {
		sectors = s.parseInode1(raw, &into.Attr)
	} else {
		sectors = s.parseInode2(raw, &into.Attr)
	}
	into.Allocated = min(max(sectors, 0), s.Size/512) * 512
	if into.Mode.Type() != TypeFile {
		into.Flags &^= FlagSnapshot // The flag is damage here, and would make a directory count as empty.
	}

	var err error
	if into.ExtSize < 0 || int(into.ExtSize) > attrBlocks*s.BlockSize {
		err = fmt.Errorf("%w: %d", ErrAttrSize, uint32(into.ExtSize))
		into.ExtSize = 0
	}
	if bad := s.checkTypeAndSize(into); bad != nil {
		into.Size = 0
		return bad
	}
	if s.Version == 2 && s.hashes&hashInode != 0 && !s.hashMatches(raw, inodeHashAt) {
		return ErrInodeHash
	}
	return err
}

func (s *Superblock) parseInode1(raw []byte, a *Attr) (sectors int64) {
	a.Size = s.i64(raw, 8)
	a.Atime = s.time(s.i32(raw, 16), raw, 20)
	a.Mtime = s.time(s.i32(raw, 24), raw, 28)
	a.Ctime = s.time(int64(s.u32(raw, 32)), raw, 36)
	// A value with its top bit set is a time before 1970, unless the inode was changed after 2038.
	if a.Ctime.Sec > math.MaxInt32 {
		a.Atime.Sec, a.Mtime.Sec = int64(uint32(a.Atime.Sec)), int64(uint32(a.Mtime.Sec))
	}
	a.Flags, a.Gen = s.u32(raw, 100), s.u32(raw, 108)
	if s.oldFormat {
		a.UID, a.GID = uint32(s.u16(raw, 4)), uint32(s.u16(raw, 6))
	} else {
		a.UID, a.GID = s.u32(raw, 112), s.u32(raw, 116)
	}
	return int64(s.u32(raw, 104))
}

func (s *Superblock) parseInode2(raw []byte, a *Attr) (sectors int64) {
	a.UID, a.GID = s.u32(raw, 4), s.u32(raw, 8)
	a.Size = s.i64(raw, 16)
	a.Atime = s.time(s.i64(raw, 32), raw, 68)
	a.Mtime = s.time(s.i64(raw, 40), raw, 64)
	a.Ctime = s.time(s.i64(raw, 48), raw, 72)
	a.Birth = s.time(s.i64(raw, 56), raw, 76)
	a.Gen, a.Flags, a.ExtSize = s.u32(raw, 80), s.u32(raw, 88), int32(s.u32(raw, 92))
	return s.i64(raw, 24)
}

// time decodes a timestamp. Impossible nanoseconds become 0, because older systems did not use that field.
func (c codec) time(sec int64, raw []byte, nsecAt int) Time {
	nsec := c.u32(raw, nsecAt)
	if nsec >= 1e9 {
		nsec = 0
	}
	return Time{sec, int32(nsec)}
}

func (s *Superblock) checkTypeAndSize(in *Inode) error {
	var limit int64
	switch in.Mode.Type() {
	case TypeFile:
		limit = s.maxFileSize
	case TypeDir:
		limit = min(MaxDirSize, s.Size) // A directory has no holes, so it cannot exceed the volume.
	case TypeSymlink:
		limit = MaxLinkSize
	case TypeChar, TypeBlock:
		in.Rdev, in.Size = uint64(s.pointer(s.pointers(in), 0)), 0
	case TypeFIFO, TypeSocket:
		in.Size = 0
	default:
		return fmt.Errorf("%w: mode %#o is of no known type", ErrBadInode, in.Mode)
	}
	if in.Size < 0 || in.Size > limit {
		return fmt.Errorf("%w: size %d is above the limit of %d for its type", ErrBadInode, uint64(in.Size), limit)
	}
	return nil
}

// Digest hashes a raw inode without its atime and check-hash, which change when the file is only read.
func (s *Superblock) Digest(raw []byte, seed uint64) uint64 {
	var kept [240]byte
	if s.Version == 1 {
		copy(kept[:], raw[:16])
		copy(kept[16:], raw[24:128])
		return xxh3.HashSeed(kept[:120], seed)
	}
	copy(kept[:], raw[:32])
	copy(kept[32:], raw[40:68])
	copy(kept[60:], raw[72:inodeHashAt])
	copy(kept[232:], raw[inodeHashAt+4:256])
	return xxh3.HashSeed(kept[:], seed)
}

// InlineLink returns the target of a symlink that is stored in its inode. The result aliases in.Raw.
func (s *Superblock) InlineLink(in *Inode) ([]byte, bool) {
	if in.Mode.Type() != TypeSymlink {
		return nil, false
	}
	// On volumes from before fs_maxsymlinklen, a link is inline if it has no blocks.
	if in.Size < s.inlineLimit || s.inlineLimit == 0 && in.Allocated == 0 && in.Size < s.pointerSpace() {
		return s.pointers(in)[:in.Size], true
	}
	return nil, false
}

// KernelWritten reports whether the kernel writes to this file without changing its inode,
// as it does to a snapshot, a journal, and NetBSD's quota files.
func (s *Superblock) KernelWritten(in *Inode) bool {
	// FreeBSD's superblock does not name .sujournal, but tunefs gives it these flags.
	const journalFlags = FlagNoDump | FlagSystemImmutable | FlagSystemNoUnlink
	return in.Flags&(FlagSnapshot|FlagLog) != 0 ||
		s.journaled && in.Flags&journalFlags == journalFlags ||
		in.Ino == s.quotaFiles[0] || in.Ino == s.quotaFiles[1]
}

// DeviceNumbers splits a device's Rdev as FreeBSD does. All systems agree on numbers below 256.
func DeviceNumbers(rdev uint64) (major, minor uint32) {
	return uint32(rdev>>32&0xffffff00 | rdev>>8&0xff), uint32(rdev>>24&0xff00 | rdev&0xffff00ff)
}
