package mkfs

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"time"

	"github.com/warmdump/warmdump/ufs"
)

// Options describe a new volume. Every field has a default, which withDefaults sets.
type Options struct {
	Size                int64            // Size is in bytes. The default is 16 MiB.
	Version             int              // The default is UFS2.
	Order               binary.ByteOrder // The default is little-endian.
	BlockSize, FragSize int              // The defaults are 32768, and an eighth of a block.
	Groups              int              // The default is 4. More are made if the volume needs them.
	Inodes              int64            // Inodes is a minimum. The default is one for each 8 KiB, up to a million.
	Time                time.Time        // The clock starts at Time. The default is 2026-06-01 09:00 UTC.
	ID                  [2]uint32        // The default is the same for all volumes.
	Label               string

	CheckHashes  bool
	SoftUpdates  bool // SoftUpdates only sets the superblock's flag.
	Generations  bool // Generations gives an inode a new generation number at each use. Otherwise the number is 0.
	WholeSeconds bool // WholeSeconds drops the nanoseconds of times from the clock.
	Old          bool // Old makes UFS1 with the inodes and directories of 4.2BSD.
	Darwin       bool // Darwin makes UFS1 with staggered groups and directory blocks of 1024 bytes.
}

func (o Options) withDefaults() Options {
	if o.Old || o.Darwin {
		o.Version = 1
	}
	if o.Order == nil {
		o.Order = binary.LittleEndian
	}
	o.Size = roundUp(cmp.Or(o.Size, 16<<20), pageSize)
	o.Version = cmp.Or(o.Version, 2)
	o.BlockSize = cmp.Or(o.BlockSize, 32768)
	o.FragSize = cmp.Or(o.FragSize, o.BlockSize/8)
	o.Groups = cmp.Or(o.Groups, 4)
	o.Inodes = cmp.Or(o.Inodes, min(o.Size/8192, 1<<20))
	o.Time = cmp.Or(o.Time, time.Date(2026, 6, 1, 9, 0, 0, 0, time.UTC))
	o.ID = cmp.Or(o.ID, [2]uint32{0x6a1d4a10, 0x5eed})
	return o
}

// These are the offsets of the superblock's fields that are used after formatting, and some bits of fs_flags.
const (
	fsOldTime    = 32
	fsGroupFrags = 188
	fsOldTotals  = 192
	fsClean      = 209
	fsTotals     = 1008
	fsTime       = 1072
	fsSummaryAt  = 1096
	fsMountTime  = 1208
	fsHash       = 1304
	fsHashKinds  = 1308
	fsFlags      = 1312
	fsLinkLimit  = 1320

	flagSoftUpdates = 0x002
	flagNeedsFsck   = 0x004
	flagHashes      = 0x200

	superblockSpace = 8192
)

// geometry is the layout that newfs would compute. Positions are in fragments from a group's start.
type geometry struct {
	Options
	block, frag, perBlock, inodeSize    int64
	groups, groupFrags, groupInodes     int64
	superOffset                         int64 // This offset is in bytes.
	backupAt, headerAt, inodeAt, dataAt int64
	stagger, summaryFrags               int64
	usedAt, freeAt, headerEnd           int64 // These are byte offsets in a group's header.
}

func plan(o Options) (geometry, error) {
	g := geometry{Options: o, block: int64(o.BlockSize), frag: int64(o.FragSize), inodeSize: 128 * int64(o.Version)}
	if g.block < ufs.MinBlockSize || g.frag < ufs.MinFragSize || g.frag > g.block {
		return g, fmt.Errorf("no volume has blocks of %d and fragments of %d bytes", g.block, g.frag)
	}
	g.perBlock, g.superOffset, g.usedAt = g.block/g.frag, 65536, 168
	if o.Version == 1 {
		g.superOffset, g.usedAt = 8192, 174 // The inode map follows one cylinder's rotational tables.
	}
	for g.groups = int64(o.Groups); ; g.groups++ {
		g.groupFrags = o.Size / g.block / g.groups * g.perBlock
		g.groupInodes = roundUp(divideUp(o.Inodes, g.groups), g.block/g.inodeSize)
		g.freeAt = g.usedAt + g.groupInodes/8
		g.headerEnd = g.freeAt + divideUp(g.groupFrags, 8)
		if g.headerEnd <= g.block && (o.Version == 2 || g.groupInodes < 1<<15) {
			break
		}
	}
	g.backupAt = roundUp(g.superOffset+superblockSpace, g.block) / g.frag
	g.headerAt = g.backupAt + roundUp(superblockSpace, g.block)/g.frag
	g.inodeAt = g.headerAt + g.perBlock
	g.dataAt = g.inodeAt + g.groupInodes*g.inodeSize/g.frag
	g.summaryFrags = divideUp(16*g.groups, g.frag)
	if o.Darwin {
		g.stagger = 2 * g.perBlock
	}
	if g.dataAt+g.summaryFrags+staggerMask*g.stagger >= g.groupFrags {
		return g, fmt.Errorf("%d bytes are too few for %d groups and %d inodes", o.Size, g.groups, o.Inodes)
	}
	return g, nil
}

const staggerMask = 3

// format writes the superblocks and the groups' headers. Sync later fills in the counts and the check-hashes.
func format(path string, o Options) error {
	g, err := plan(o)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = file.Truncate(o.Size)
	write := func(offset int64, data []byte) {
		if err == nil {
			_, err = file.WriteAt(data, offset)
		}
	}
	super := g.superblock()
	write(g.superOffset, super)
	if o.Darwin {
		write(7168, []byte("LABL"))
	}
	for n := range g.groups {
		shift := g.stagger * (n & staggerMask)
		write((n*g.groupFrags+shift+g.backupAt)*g.frag, super)
		write((n*g.groupFrags+shift+g.headerAt)*g.frag, g.groupHeader(n, shift))
	}
	return errors.Join(err, file.Close())
}

func log2(n int64) int64 { return int64(bits.TrailingZeros64(uint64(n))) }

func (g geometry) superblock() []byte {
	f := fields{make([]byte, min(roundUp(1376, g.frag), superblockSpace)), g.Order}
	pointerSize := 4 * int64(g.Version)
	pointers, frags := g.block/pointerSize, g.groups*g.groupFrags
	dataFrags := frags - g.backupAt - g.groups*(g.dataAt-g.backupAt) - g.summaryFrags
	put32 := func(values map[int]int64) {
		for at, v := range values {
			f.put32(at, v)
		}
	}
	// The keys are offsets in struct fs. The comments give the names of the fields.
	put32(map[int]int64{
		8: g.backupAt, 12: g.headerAt, 16: g.inodeAt, 20: g.dataAt, // fs_sblkno, cblkno, iblkno, dblkno
		44: g.groups, 48: g.block, 52: g.frag, 56: g.perBlock, 60: 8, // ncg, bsize, fsize, frag, minfree
		72: -g.block, 76: -g.frag, 80: log2(g.block), 84: log2(g.frag), // bmask, fmask, bshift, fshift
		88: 1, 92: pointers, 96: log2(g.perBlock), 100: log2(g.frag / 512), // maxcontig, maxbpg, fragshift, fsbtodb
		104: int64(len(f.raw)), 116: pointers, 120: g.block / g.inodeSize, // sbsize, nindir, inopb
		144: int64(g.ID[0]), 148: int64(g.ID[1]),
		156: g.summaryFrags * g.frag, 160: roundUp(g.headerEnd, g.frag), 184: g.groupInodes, // cssize, cgsize, ipg
		860: g.block, 1196: 16384, 1200: 64, // maxbsize, avgfilesize, avgfpdir
		fsGroupFrags: g.groupFrags, fsLinkLimit: 15 * pointerSize, 1372: 0x19540119,
	})
	for at, v := range map[int]int64{
		992: g.superOffset, 1000: g.superOffset, 1080: frags, 1088: dataFrags, // sblockactualloc, sblockloc, size, dsize
		1328: (12+pointers*(1+pointers*(1+pointers)))*g.block - 1, // maxfilesize
		1336: g.block - 1, 1344: g.frag - 1,                       // qbmask, qfmask
		fsSummaryAt: g.dataAt, fsMountTime: g.Time.Unix(),
	} {
		f.put64(at, v)
	}
	if g.Version == 1 {
		sectors := g.groupFrags * g.frag / 512
		put32(map[int]int64{
			24: g.stagger, 28: ^staggerMask, 36: frags, 40: dataFrags, // cgoffset, cgmask, size, dsize
			68: 60, 124: g.frag / 512, 132: sectors, 136: 1, 152: g.dataAt, // rps, nspf, npsect, interleave, csaddr
			168: sectors, 172: sectors, 176: g.groups, 180: 1, // nsect, spc, ncyl, cpg
			1324: 2, 1356: 1, 1360: 1, 1372: 0x011954, // inodefmt, postblformat, nrpos, magic
		})
	}
	if g.Old {
		put32(map[int]int64{fsLinkLimit: 0, 1324: -1})
	}
	f.raw[fsClean], f.raw[211] = 1, 0x80 // The old flags say that the flags have moved to fs_flags.
	copy(f.raw[680:711], g.Label)
	if g.SoftUpdates {
		f.put32(fsFlags, flagSoftUpdates)
	}
	if g.CheckHashes {
		f.put32(fsFlags, f.get32(fsFlags)|flagHashes)
		f.put32(fsHashKinds, map[int]int64{1: 3, 2: 7}[g.Version]) // UFS1's inodes have no room for a check-hash.
		f.putHash(fsHash)
	}
	return f.raw
}

func (g geometry) groupHeader(n, shift int64) []byte {
	f := fields{make([]byte, roundUp(g.headerEnd, g.frag)), g.Order}
	f.put32(4, 0x090255)
	f.put32(12, n)
	f.put32(20, g.groupFrags)
	f.put32(cgUsedAt, g.usedAt)
	f.put32(cgFreeAt, g.freeAt)
	f.put32(100, g.headerEnd)
	if g.Version == 1 {
		f.put16(16, 1)
		f.put16(18, g.groupInodes)
		f.put32(84, 168)
		f.put32(88, 172)
	} else {
		f.put32(116, g.groupInodes)
		f.put32(cgInitialised, min(g.groupInodes, 2*g.block/g.inodeSize))
	}
	free := bitmap(f.raw[g.freeAt:])
	free.set(0, g.groupFrags, true)
	if n == 0 {
		free.set(0, g.dataAt+g.summaryFrags, false)
		bitmap(f.raw[g.usedAt:]).set(0, ufs.RootIno, true)
	} else {
		free.set(shift+g.backupAt, g.dataAt-g.backupAt, false)
	}
	return f.raw
}

func (f fields) putHash(at int) { f.put32(at, int64(ufs.CheckHash(f.raw, at))) }

func (fs *FS) hashed() bool { return fs.super.get32(fsFlags)&flagHashes != 0 }

func (fs *FS) storeSuperblock(totals [4]int64) {
	f := fs.super
	written := cmp.Or(fs.LastWrite, fs.Now).Unix()
	f.put64(fsTime, written)
	f.put64(fsMountTime, max(fs.LastMount.Unix(), 0))
	for i, n := range totals {
		f.put64(fsTotals+8*i, n)
	}
	if fs.Super.Version == 1 {
		f.put32(fsOldTime, written)
		for i, n := range totals {
			f.put32(fsOldTotals+4*i, n)
		}
	}
	f.raw[fsClean] = 1
	if fs.Unclean {
		f.raw[fsClean] = 0
	}
	flags := f.get32(fsFlags) &^ flagNeedsFsck
	if fs.NeedsFsck {
		flags |= flagNeedsFsck
	}
	f.put32(fsFlags, flags)
	if fs.hashed() {
		f.putHash(fsHash)
	}
	fs.pages.write(fs.Super.Offset, f.raw)
}
