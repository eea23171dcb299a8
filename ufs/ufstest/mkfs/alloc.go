package mkfs

import (
	"math/bits"

	"github.com/warmdump/warmdump/ufs"
)

// These are the offsets of the fields in a group's header.
const (
	cgOldTime     = 8
	cgFrags       = 20
	cgSummary     = 24 // It holds four counts: directories, free blocks, free inodes and free fragments.
	cgFragRuns    = 52
	cgUsedAt      = 92
	cgFreeAt      = 96
	cgInitialised = 120
	cgHash        = 132
	cgTime        = 136
)

type bitmap []byte

func (b bitmap) has(i int64) bool { return b[i/8]&(1<<(i%8)) != 0 }

func (b bitmap) set(from, n int64, on bool) {
	for i, end := from, from+n; i < end; {
		width := min(8-i%8, end-i)
		mask := byte(1<<width-1) << (i % 8)
		if b[i/8] &^= mask; on {
			b[i/8] |= mask
		}
		i += width
	}
}

func (b bitmap) count() int64 { return ufs.Bitmap(b).Count() }

// group is a cylinder group's header, kept in memory until Sync.
type group struct {
	fields
	used, free bitmap
	frags      int64
	dirty      bool
	// Searches start here: no inode below lowInode is free, and no run of n fragments below lowRun[n].
	lowInode int64
	lowRun   [9]int64
}

func (fs *FS) loadGroup(n int) *group {
	e := fs.Super.GroupExtent(n)
	g := &group{fields: fs.fields(fs.pages.read(e.Offset, e.Length))}
	g.frags = g.get32(cgFrags)
	g.used = g.raw[g.get32(cgUsedAt):][:divideUp(fs.Super.InodesPerGroup, 8)]
	g.free = g.raw[g.get32(cgFreeAt):][:divideUp(g.frags, 8)]
	g.dirty = g.get64(cgTime) == 0 // A newly formatted group has no time, and no counts yet.
	return g
}

func (fs *FS) storeGroup(n int) {
	g, perBlock := fs.groups[n], fs.fragsPerBlock()
	var runs [9]int64 // This counts the runs of free fragments within a block, by length.
	for at := int64(0); at < g.frags; at += perBlock {
		for free := g.block(at, perBlock); free != 0; {
			free >>= bits.TrailingZeros(free)
			length := bits.TrailingZeros(^free)
			runs[length]++
			free >>= length
		}
	}
	for length := 1; length < int(perBlock); length++ {
		g.put32(cgFragRuns+4*length, runs[length])
	}
	g.put32(cgSummary+4, runs[perBlock])
	g.put32(cgSummary+8, int64(fs.Super.InodesPerGroup)-g.used.count())
	g.put32(cgSummary+12, g.free.count()-runs[perBlock]*perBlock)
	g.put64(cgTime, fs.Now.Unix())
	if fs.Super.Version == 1 {
		g.put32(cgOldTime, fs.Now.Unix())
	}
	if fs.hashed() {
		g.putHash(cgHash)
	}
	fs.pages.write(fs.Super.GroupExtent(n).Offset, g.raw)
	g.dirty = false
}

// block returns a bit for each free fragment of the block that starts at fragment at.
func (g *group) block(at, perBlock int64) uint {
	return uint(g.free[at/8]) >> (at % 8) & (1<<perBlock - 1)
}

func (fs *FS) fragsPerBlock() int64 { return int64(fs.Super.BlockSize / fs.Super.FragSize) }

// Free returns the number of free bytes.
func (fs *FS) Free() (bytes int64) {
	for _, g := range fs.groups {
		bytes += g.free.count() * int64(fs.Super.FragSize)
	}
	return bytes
}

// allocate reserves length bytes, which must be whole fragments and at most a block, and returns their offset.
func (fs *FS) allocate(in *inode, length int64) int64 {
	frag, perBlock := int64(fs.Super.FragSize), fs.fragsPerBlock()
	want := length / frag
	mask := uint(1)<<want - 1
	for i := range fs.groups {
		n := (in.dataGroup + i) % len(fs.groups)
		g := fs.groups[n]
		for at := &g.lowRun[want]; *at < g.frags; *at += perBlock {
			for free, first := g.block(*at, perBlock), *at; free >= mask; free, first = free>>1, first+1 {
				if free&mask == mask {
					g.free.set(first, want, false)
					g.dirty, in.dataGroup = true, n
					in.Allocated += length
					return (int64(n)*fs.super.get32(fsGroupFrags) + first) * frag
				}
			}
		}
	}
	fs.failf("the volume is full")
	return 0
}

// release frees a range that allocate returned, or the tail of one. It does not clear the bytes.
func (fs *FS) release(in *inode, offset, length int64) {
	frag, groupFrags := int64(fs.Super.FragSize), fs.super.get32(fsGroupFrags)
	g, first := fs.groups[offset/frag/groupFrags], offset/frag%groupFrags
	g.free.set(first, length/frag, true)
	for want := range g.lowRun {
		g.lowRun[want] = min(g.lowRun[want], first-first%fs.fragsPerBlock())
	}
	g.dirty = true
	in.Allocated -= length
}

func (fs *FS) groupOf(ino ufs.Ino) int { return int(ino) / fs.Super.InodesPerGroup }

func (fs *FS) allocateInode(parent ufs.Ino, mode ufs.Mode) ufs.Ino {
	first, perGroup := fs.groupOf(parent), int64(fs.Super.InodesPerGroup)
	if fs.Group >= 0 {
		first = fs.Group
	} else if mode.Type() == ufs.TypeDir {
		first = fs.dirGroup
		fs.dirGroup++
	}
	for i := range fs.groups {
		n := (first + i) % len(fs.groups)
		for g := fs.groups[n]; g.lowInode < perGroup; g.lowInode++ {
			if !g.used.has(g.lowInode) {
				ino := ufs.Ino(int64(n)*perGroup + g.lowInode)
				fs.markInode(ino, mode, true)
				return ino
			}
		}
	}
	fs.failf("the volume has no free inode")
	return 0
}

func (fs *FS) markInode(ino ufs.Ino, mode ufs.Mode, used bool) {
	g, i := fs.groups[fs.groupOf(ino)], int64(ino)%int64(fs.Super.InodesPerGroup)
	g.used.set(i, 1, used)
	g.lowInode, g.dirty = min(g.lowInode, i), true
	dirs := int64(subdirs(mode))
	if !used {
		dirs = -dirs
	}
	g.put32(cgSummary, g.get32(cgSummary)+dirs)
	if fs.Super.Version == 2 && i >= g.get32(cgInitialised) {
		fs.pages.write(fs.Super.InodeOffset(ino), zeros[:fs.Super.BlockSize])
		g.put32(cgInitialised, i+int64(fs.Super.BlockSize/fs.Super.InodeSize))
	}
}
