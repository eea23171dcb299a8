package dump

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
)

// A census lists every inode as a dump saw it. A date alone cannot show that a
// volume was rolled back or replaced, but an old inode that is not in the census does.
// All numbers are little-endian:
//
//	"wdcensus" | version u32 | flags u32 | fs_id 2 x u32 | last write i64
//	an inode:  uvarint (distance from the one before << 1 | unsaved) | state u32 | identity u32 |
//	           uvarint (a directory's parent, else 0)
//	xxh3 of all the above u64
//
// Version 1 has only the low 16 bits of each identity.
const (
	censusMagic   = "wdcensus"
	censusVersion = 2
	censusHeader  = 32
	censusLive    = 1
	markBytes     = 8
)

// markBytesIn has the length of a mark in each version.
var markBytesIn = map[uint32]int{1: 6, censusVersion: markBytes}

var errBadCensus = errors.New("its census is damaged, or of an unknown version")

// mark is what the census holds for an inode. It is a hash of the inode's state,
// followed by a hash of its [ufs.Identity].
type mark [markBytes]byte

func markOf(a *ufs.Attr) (m mark) {
	id := a.Identity()
	var facts [56]byte
	for i, fact := range [...]int64{
		int64(id.Gen)<<16 | int64(id.Type), id.Birth.Sec<<30 | int64(id.Birth.Nsec),
		a.Ctime.Sec, a.Mtime.Sec, int64(a.Ctime.Nsec)<<32 | int64(a.Mtime.Nsec), a.Size, int64(a.Mode),
	} {
		binary.LittleEndian.PutUint64(facts[8*i:], uint64(fact))
	}
	binary.LittleEndian.PutUint32(m[:], uint32(xxh3.Hash(facts[:])))
	binary.LittleEndian.PutUint32(m[4:], uint32(xxh3.Hash(facts[:16])))
	return m
}

// sameState and sameIdentity compare only the first length bytes, since marks of version 1 are shorter.
func (m mark) sameState(other mark, length int) bool { return bytes.Equal(m[:length], other[:length]) }

func (m mark) sameIdentity(other mark, length int) bool {
	return bytes.Equal(m[4:length], other[4:length])
}

// census is the census of the dump that is being made.
type census struct {
	// marks has one mark for each inode in use, by rising number.
	marks ufs.Column[mark]
	ranks ufs.Ranks
	// unsaved has the inodes whose present state is in no archive of the chain.
	unsaved ufs.Bitmap
	live    bool
}

// WriteCensus writes what the next incremental needs to check this dump as its
// base. Call it after [Plan.Write].
func (p *Plan) WriteCensus(w io.Writer) error {
	sum := xxh3.New()
	out := bufio.NewWriter(io.MultiWriter(w, sum))
	var flags uint32
	if p.census.live {
		flags |= censusLive
	}
	record := []byte(censusMagic)
	for _, field := range []uint32{censusVersion, flags, p.volume.Super.ID[0], p.volume.Super.ID[1]} {
		record = binary.LittleEndian.AppendUint32(record, field)
	}
	_, _ = out.Write(binary.LittleEndian.AppendUint64(record, uint64(p.volume.Super.LastWrite.Unix()))) // Flush returns any error.
	// A lost inode is listed with a blank mark, since an older archive may hold a copy of it.
	listed := slices.Clone(p.volume.InUse)
	listed.Add(p.faults.lost)
	rank, last := 0, ufs.Ino(0)
	for ino := range listed.All() {
		step := uint64(ino-last) << 1
		if p.census.unsaved.Has(ino) {
			step |= 1
		}
		var m mark
		if p.volume.InUse.Has(ino) {
			m, rank = p.census.marks.At(rank), rank+1
		}
		record = append(binary.AppendUvarint(record[:0], step), m[:]...)
		record = binary.AppendUvarint(record, uint64(p.tree.parent(ino)))
		_, _ = out.Write(record)
		last = ino
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum64())
}

// baseCensus reads an earlier dump's census, by rising inode number.
type baseCensus struct {
	id        [2]uint32
	lastWrite int64
	live      bool
	markBytes int
	// date is the date of the dump that the census belongs to.
	date int64

	// rest is the part that has not been read. The other fields describe the inode that was read last.
	rest    []byte
	ino     uint64
	mark    mark
	unsaved bool
	parent  ufs.Ino
}

func parseCensus(data []byte) (*baseCensus, error) {
	le, end := binary.LittleEndian, len(data)-8
	if end < censusHeader || string(data[:8]) != censusMagic || markBytesIn[le.Uint32(data[8:])] == 0 ||
		xxh3.Hash(data[:end]) != le.Uint64(data[end:]) {
		return nil, errBadCensus
	}
	return &baseCensus{
		live:      le.Uint32(data[12:])&censusLive != 0,
		id:        [2]uint32{le.Uint32(data[16:]), le.Uint32(data[20:])},
		lastWrite: int64(le.Uint64(data[24:])),
		markBytes: markBytesIn[le.Uint32(data[8:])],
		rest:      data[censusHeader:end],
	}, nil
}

// seek moves on to an inode, and reports whether the census has it.
func (c *baseCensus) seek(ino ufs.Ino) bool {
	for c.ino < uint64(ino) {
		step, n := binary.Uvarint(c.rest)
		if n <= 0 || len(c.rest) < n+c.markBytes {
			return false
		}
		c.ino, c.unsaved = c.ino+step>>1, step&1 != 0
		n += copy(c.mark[:c.markBytes], c.rest[n:])
		parent, m := binary.Uvarint(c.rest[n:])
		c.parent, c.rest = ufs.Ino(parent), c.rest[n+max(m, 0):]
	}
	return c.ino == uint64(ino)
}
