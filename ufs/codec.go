package ufs

import (
	"encoding/binary"
	"hash/crc32"
)

// codec reads a volume's integers. Unlike a binary.ByteOrder, its methods are inlined.
type codec struct{ big bool }

func (c codec) u16(b []byte, at int) uint16 {
	if c.big {
		return binary.BigEndian.Uint16(b[at:])
	}
	return binary.LittleEndian.Uint16(b[at:])
}

func (c codec) u32(b []byte, at int) uint32 {
	if c.big {
		return binary.BigEndian.Uint32(b[at:])
	}
	return binary.LittleEndian.Uint32(b[at:])
}

func (c codec) i32(b []byte, at int) int64 { return int64(int32(c.u32(b, at))) }

func (c codec) i64(b []byte, at int) int64 {
	if c.big {
		return int64(binary.BigEndian.Uint64(b[at:]))
	}
	return int64(binary.LittleEndian.Uint64(b[at:]))
}

// These bits of fs_metackhash say which structures have a check-hash.
const (
	hashSuperblock = 1 << iota
	hashGroup
	hashInode
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeroWord   [4]byte
)

// CheckHash returns FreeBSD's check-hash of a superblock, group header or inode. The hash field, at raw[at:], counts as zero.
func CheckHash(raw []byte, at int) uint32 {
	sum := crc32.Update(0, castagnoli, raw[:at])
	sum = crc32.Update(sum, castagnoli, zeroWord[:])
	return ^crc32.Update(sum, castagnoli, raw[at+4:])
}

func (c codec) hashMatches(raw []byte, at int) bool { return c.u32(raw, at) == CheckHash(raw, at) }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
