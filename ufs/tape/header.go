package tape

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/warmdump/warmdump/ufs"
)

const (
	// RecordSize is the size of every header and data record.
	RecordSize = 1024
	// MaxSlots is how many records, present or not, one file header describes.
	MaxSlots = 512

	magicUFS1 = 60012
	magicUFS2 = 0x19540119
	wordSum   = 84446

	// FlagNewHeader says that a volume header's Count is meaningful.
	FlagNewHeader = 0x1
	// FlagNewInodes says that directory entries have a type byte and that
	// owners have 32 bits.
	FlagNewInodes = 0x2
)

// Kind is the type of a header.
type Kind uint32

// The kinds of header, with their names in dumprestore.h.
const (
	KindVolume    Kind = 1 // TS_TAPE
	KindInode     Kind = 2 // TS_INODE
	KindDumpedMap Kind = 3 // TS_BITS
	KindMore      Kind = 4 // TS_ADDR
	KindEnd       Kind = 5 // TS_END
	KindInUseMap  Kind = 6 // TS_CLRI
)

// Byte offsets in a header. The old fields are the narrower ones.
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

// Byte offsets of the Lineage, which is there only if the signature is.
const (
	atID              = 928
	atBaseID          = 936
	atFollows         = 944
	atMade            = 952
	atRank            = 960
	atNewestChange    = 968
	atNewestUnchanged = 976
	atSkipped         = 984
	atInheritedSum    = 992
	atBaseMade        = 996
)

// What Decode says of a record that is not a sound header.
var (
	ErrNotHeader      = errors.New("not a dump header")
	ErrHeaderChecksum = errors.New("bad header checksum")
)

// Info is what every header says about the dump as a whole.
type Info struct {
	Date, Base                      time.Time // the zero time stands for the epoch
	Level                           int
	Label, FileSystem, Device, Host string
	Order                           binary.ByteOrder // of directories and attribute areas too
	UFS1                            bool             // magic 60012: only the 32-bit fields count
	// ListsLosses says that all that dump lost is in a File's Loss or in a Reader's
	// Lost. Any other name without a file was left out on purpose.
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
	Volume      int      // from 1
	Record      int64    // this header's number, from 0, across volumes
	FirstRecord int64    // the number of this volume's header
	Attr        ufs.Attr // headers do not hold Links, Ctime or Gen
	// Count is the number of slots of a file header, of records of a map, and
	// of data records between a later volume's header and the next header.
	Count   int
	Present [MaxSlots]byte // non-zero where a slot has a record
	Marks   Marks
	// Sum is, in a sealed end record, the Seal of all records before it. With
	// MarkCut it is the file's length.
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

// Decode fills h from a record of either magic and byte order. It checks the
// magic and the checksum, but no field's range. It allocates only for strings
// that differ from those in h.
func (h *Header) Decode(record []byte) error {
	r := fields{b: (*[RecordSize]byte)(record)}
	h.Order = binary.LittleEndian
	if !isMagic(r.u32(atMagic)) {
		r.big, h.Order = true, binary.BigEndian
	}
	if !isMagic(r.u32(atMagic)) {
		return ErrNotHeader
	}
	if r.sum(0, RecordSize) != wordSum {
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
	r.put32(atChecksum, wordSum-r.sum(0, RecordSize))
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
