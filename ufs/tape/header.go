package tape

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"time"

	"github.com/warmdump/warmdump/ufs"
)

const (
	// RecordSize is the size of every header and data record.
	RecordSize = 1024
	// MaxSlots is how many slots a file header describes. A slot is a KiB of the file: a record or a hole.
	MaxSlots = 512

	magicUFS1     = 60012
	magicUFS2     = 0x19540119
	headerWordSum = 84446

	// FlagNewHeader says that a volume header's Count is meaningful.
	FlagNewHeader = 0x1
	// FlagNewInodes says that directory entries have a type byte and that owners have 32 bits.
	FlagNewInodes = 0x2
)

// Kind is the type of a header.
type Kind uint32

// These are the kinds of header. Beside each stands its name in dumprestore.h.
const (
	KindVolume    Kind = 1 // TS_TAPE
	KindInode     Kind = 2 // TS_INODE
	KindDumpedMap Kind = 3 // TS_BITS
	KindMore      Kind = 4 // TS_ADDR
	KindEnd       Kind = 5 // TS_END
	KindInUseMap  Kind = 6 // TS_CLRI
)

// These are the byte offsets of the fields in a header. An "old" field is the narrower original of a later one.
const (
	atKind        = 0
	atOldDate     = 4
	atOldBase     = 8
	atVolume      = 12
	atOldRecord   = 16
	atIno         = 20
	atMagic       = 24
	atChecksum    = 28
	atMode        = 32
	atOldUID      = 36
	atOldGID      = 38
	atSize        = 40
	atOldAtime    = 48
	atAtimeNsec   = 52
	atOldMtime    = 56
	atMtimeNsec   = 60
	atRdev        = 72
	atBirthNsec   = 76
	atBirth       = 80
	atAtime       = 88
	atMtime       = 96
	atExtSize     = 104
	atFileFlags   = 132
	atUID         = 144
	atGID         = 148
	atCount       = 160
	atPresent     = 164
	atLabel       = 676
	atLevel       = 692
	atFileSystem  = 696
	atDevice      = 760
	atHost        = 824
	atFlags       = 888
	atOldFirst    = 892
	atDate        = 896
	atBase        = 904
	atRecord      = 912
	atFirstRecord = 920
	atSignature   = 1000
	atMarks       = 1008
	atSum         = 1016
)

// These are the byte offsets of the Lineage. Only a header with the signature has one.
const (
	atID              = 928
	atBaseID          = 936
	atPreviousMade    = 944
	atMade            = 952
	atRank            = 960
	atNewestChange    = 968
	atNewestUnchanged = 976
	atSkipped         = 984
	atInheritedSum    = 992
	atBaseMade        = 996
)

// Decode returns these errors for a record that is not a valid header.
var (
	ErrNotHeader      = errors.New("not a dump header")
	ErrHeaderChecksum = errors.New("bad header checksum")
)

// Info is what every header says about the dump as a whole.
type Info struct {
	Date, Base                      time.Time // The zero time stands for the epoch.
	Level                           int
	Label, FileSystem, Device, Host string
	Order                           binary.ByteOrder // Order also applies to directories and attribute areas.
	UFS1                            bool             // The magic is 60012, so only the 32-bit fields are valid.
	// ListsLosses says that every inode that dump failed to read is reported in File.Loss or Reader.Lost. If any other
	// directory entry has no file in the archive, the file was left out on purpose.
	ListsLosses bool
	// KeptIfDamaged says that the dump was to be recorded even if it lost data.
	KeptIfDamaged bool
	Lineage
}

// Header is one header record.
type Header struct {
	Info
	Kind        Kind
	Flags       uint32
	Volume      int      // Volumes are numbered from 1.
	Record      int64    // Records are numbered from 0, across volumes.
	FirstRecord int64    // FirstRecord is the record number of the volume's header.
	Attr        ufs.Attr // Headers do not hold Links, Ctime or Gen.
	// Count is the number of slots in a file header, and the number of records in a map. In the header of a later
	// volume, it is the number of data records before the next header.
	Count   int
	Present [MaxSlots]byte // A slot's byte is non-zero if the slot has a record.
	Marks   Marks
	// Sum is the Seal of all earlier records in a sealed end record, and the file's length in a header with MarkCut.
	Sum uint64
}

// DataRecords returns how many data records follow a file or map header.
func (h *Header) DataRecords() int {
	switch h.Kind {
	case KindInUseMap, KindDumpedMap:
		return h.Count
	case KindInode, KindMore:
		slots := h.Present[:min(h.Count, MaxSlots)]
		return len(slots) - bytes.Count(slots, []byte{0})
	}
	return 0
}

// Decode fills h from a record with either magic number, in either byte order. It checks the magic number and the
// checksum, but not the range of any field. It allocates only for strings that differ from those in h.
func (h *Header) Decode(record []byte) error {
	r := fields{b: (*[RecordSize]byte)(record)}
	h.Order = binary.LittleEndian
	if !isMagic(r.u32(atMagic)) {
		r.big, h.Order = true, binary.BigEndian
	}
	if !isMagic(r.u32(atMagic)) {
		return ErrNotHeader
	}
	if r.sum(0, RecordSize) != headerWordSum {
		return ErrHeaderChecksum
	}
	h.UFS1 = r.u32(atMagic) == magicUFS1
	h.Kind = Kind(r.u32(atKind))
	h.Flags = r.u32(atFlags)
	h.Volume = int(r.u32(atVolume))
	h.Level = int(int32(r.u32(atLevel)))
	h.Count = int(r.u32(atCount))
	copy(h.Present[:], record[atPresent:])
	setText(&h.Label, record[atLabel:atLevel])
	setText(&h.FileSystem, record[atFileSystem:atDevice])
	setText(&h.Device, record[atDevice:atHost])
	setText(&h.Host, record[atHost:atFlags])

	wide := func(at, atOld int) int64 {
		if h.UFS1 {
			return int64(int32(r.u32(atOld)))
		}
		return int64(r.u64(at))
	}
	h.Date, h.Base = fromSeconds(wide(atDate, atOldDate)), fromSeconds(wide(atBase, atOldBase))
	h.Record, h.FirstRecord = wide(atRecord, atOldRecord), wide(atFirstRecord, atOldFirst)
	h.Attr = ufs.Attr{
		Ino:   ufs.Ino(r.u32(atIno)),
		Mode:  ufs.Mode(r.u16(atMode)),
		UID:   r.u32(atUID),
		GID:   r.u32(atGID),
		Size:  int64(r.u64(atSize)),
		Atime: ufs.Time{Sec: wide(atAtime, atOldAtime), Nsec: int32(r.u32(atAtimeNsec))},
		Mtime: ufs.Time{Sec: wide(atMtime, atOldMtime), Nsec: int32(r.u32(atMtimeNsec))},
		Flags: r.u32(atFileFlags),
		Rdev:  uint64(r.u32(atRdev)),
	}
	if !h.UFS1 {
		h.Attr.Birth = ufs.Time{Sec: int64(r.u64(atBirth)), Nsec: int32(r.u32(atBirthNsec))}
		h.Attr.ExtSize = int32(r.u32(atExtSize))
	} else if h.Flags&FlagNewInodes == 0 {
		h.Attr.UID, h.Attr.GID = uint32(r.u16(atOldUID)), uint32(r.u16(atOldGID))
	}
	h.Marks, h.Sum, h.Lineage = 0, 0, Lineage{}
	if string(record[atSignature:atMarks]) == signature {
		h.Marks, h.Sum, h.Lineage = Marks(r.u32(atMarks)), r.u64(atSum), r.lineage()
	}
	h.ListsLosses, h.KeptIfDamaged = h.Marks&MarkListsLosses != 0, h.Marks&MarkKeptIfDamaged != 0
	return nil
}

// Encode overwrites record with h, filling both the old and the new fields.
func (h *Header) Encode(record []byte) {
	r := fields{b: (*[RecordSize]byte)(record), big: h.Order == binary.BigEndian}
	clear(r.b[:])
	r.put32(atKind, uint32(h.Kind))
	r.put32(atMagic, magicUFS2)
	if h.UFS1 {
		r.put32(atMagic, magicUFS1)
	}
	r.put32(atFlags, h.Flags)
	r.put32(atVolume, uint32(h.Volume))
	r.put32(atLevel, uint32(h.Level))
	r.put32(atCount, uint32(h.Count))
	copy(record[atPresent:], h.Present[:])
	copy(record[atLabel:atLevel-1], h.Label)
	copy(record[atFileSystem:atDevice-1], h.FileSystem)
	copy(record[atDevice:atHost-1], h.Device)
	copy(record[atHost:atFlags-1], h.Host)
	r.putWide(atDate, atOldDate, toSeconds(h.Date))
	r.putWide(atBase, atOldBase, toSeconds(h.Base))
	r.putWide(atRecord, atOldRecord, h.Record)
	r.putWide(atFirstRecord, atOldFirst, h.FirstRecord)
	r.putAttr(&h.Attr)
	if h.Marks != 0 {
		copy(record[atSignature:], signature)
		r.put32(atMarks, uint32(h.Marks))
		r.put64(atSum, h.Sum)
		r.putLineage(&h.Lineage)
	}
	r.put32(atChecksum, headerWordSum-r.sum(0, RecordSize))
}

func (r fields) putAttr(a *ufs.Attr) {
	r.put32(atIno, uint32(a.Ino))
	r.put16(atMode, uint16(a.Mode))
	r.put64(atSize, uint64(a.Size))
	r.putWide(atAtime, atOldAtime, a.Atime.Sec)
	r.put32(atAtimeNsec, uint32(a.Atime.Nsec))
	r.putWide(atMtime, atOldMtime, a.Mtime.Sec)
	r.put32(atMtimeNsec, uint32(a.Mtime.Nsec))
	r.put32(atRdev, uint32(a.Rdev))
	r.put64(atBirth, uint64(a.Birth.Sec))
	r.put32(atBirthNsec, uint32(a.Birth.Nsec))
	r.put32(atExtSize, uint32(a.ExtSize))
	r.put32(atFileFlags, a.Flags)
	r.put32(atUID, a.UID)
	r.put32(atGID, a.GID)
}

func isMagic(word uint32) bool { return word == magicUFS2 || word == magicUFS1 }

func setText(s *string, field []byte) {
	if text, _, _ := bytes.Cut(field, []byte{0}); *s != string(text) {
		*s = string(text)
	}
}

func toSeconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

func fromSeconds(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

var le = binary.LittleEndian

// fields reads and writes the numbers in a header record. It is used instead of binary.ByteOrder because its methods can
// be inlined.
type fields struct {
	b   *[RecordSize]byte
	big bool
}

// reorder converts a number of the given width in bits between little-endian and the header's byte order.
func (r fields) reorder(v uint64, width int) uint64 {
	if r.big {
		return bits.ReverseBytes64(v) >> (64 - width)
	}
	return v
}

func (r fields) u16(at int) uint16 { return uint16(r.reorder(uint64(le.Uint16(r.b[at:])), 16)) }
func (r fields) u32(at int) uint32 { return uint32(r.reorder(uint64(le.Uint32(r.b[at:])), 32)) }
func (r fields) u64(at int) uint64 { return r.reorder(le.Uint64(r.b[at:]), 64) }

func (r fields) put16(at int, v uint16) { le.PutUint16(r.b[at:], uint16(r.reorder(uint64(v), 16))) }
func (r fields) put32(at int, v uint32) { le.PutUint32(r.b[at:], uint32(r.reorder(uint64(v), 32))) }
func (r fields) put64(at int, v uint64) { le.PutUint64(r.b[at:], r.reorder(v, 64)) }

// putWide sets a 64-bit field and its older 32-bit copy.
func (r fields) putWide(at, atOld int, v int64) {
	r.put64(at, uint64(v))
	r.put32(atOld, uint32(v))
}

// sum adds the 32-bit words that start in [from, to).
func (r fields) sum(from, to int) (total uint32) {
	if !r.big {
		for ; to-from >= 16; from += 16 {
			b := (*[16]byte)(r.b[from:])
			total += le.Uint32(b[:]) + le.Uint32(b[4:]) + le.Uint32(b[8:]) + le.Uint32(b[12:])
		}
	}
	for ; from < to; from += 4 {
		total += r.u32(from)
	}
	return total
}
