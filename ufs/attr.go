package ufs

import (
	"cmp"
	"time"
)

// Ino is an inode number.
type Ino uint32

// The inode numbers with a fixed meaning.
const (
	WhiteoutIno = 1 // named by whiteout entries; never allocated
	RootIno     = 2
)

// Time is a time as an inode holds it.
type Time struct {
	Sec  int64
	Nsec int32
}

// Time converts t.
func (t Time) Time() time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }

// Compare is -1, 0 or +1 as t is before, at or after u.
func (t Time) Compare(u Time) int {
	return cmp.Or(cmp.Compare(t.Sec, u.Sec), cmp.Compare(t.Nsec, u.Nsec))
}

// Mode is a file's type and permissions.
type Mode uint16

// The file types.
const (
	TypeFIFO     Mode = 0o010000
	TypeChar     Mode = 0o020000
	TypeDir      Mode = 0o040000
	TypeBlock    Mode = 0o060000
	TypeFile     Mode = 0o100000
	TypeSymlink  Mode = 0o120000
	TypeSocket   Mode = 0o140000
	TypeWhiteout Mode = 0o160000
)

// Type is m without its permissions.
func (m Mode) Type() Mode { return m & 0o170000 }

// Perm is m without its type; it includes the set-ID and sticky bits.
func (m Mode) Perm() Mode { return m & 0o7777 }

// EntryType is the type byte of a directory entry that names such a file.
func (m Mode) EntryType() uint8 { return uint8(m >> 12) }

// File flags, as chflags(2) sets them. FlagLog marks the journal of NetBSD.
const (
	FlagNoDump          = 0x00000001
	FlagImmutable       = 0x00000002
	FlagAppend          = 0x00000004
	FlagOpaque          = 0x00000008
	FlagArchived        = 0x00010000
	FlagSystemImmutable = 0x00020000
	FlagSystemAppend    = 0x00040000
	FlagSystemNoUnlink  = 0x00100000
	FlagSnapshot        = 0x00200000
	FlagLog             = 0x00400000
)

// Attr is what an inode says of its file, wherever the data lies.
type Attr struct {
	Ino                        Ino
	Mode                       Mode
	Links                      int32
	UID, GID                   uint32
	Size                       int64
	Atime, Mtime, Ctime, Birth Time
	Flags                      uint32
	Gen                        uint32
	Rdev                       uint64 // devices only
	ExtSize                    int32  // bytes of extended attributes
}

// Identity is what stays the same for as long as an inode's number belongs to one file.
type Identity struct {
	Type  Mode
	Gen   uint32
	Birth Time
}

// Identity leaves out the birth time if there is a generation number, since
// utimes(2) can move it.
func (a *Attr) Identity() Identity {
	if a.Gen != 0 {
		return Identity{Type: a.Mode.Type(), Gen: a.Gen}
	}
	return Identity{Type: a.Mode.Type(), Birth: a.Birth}
}

// Unique reports whether the next file with this number is bound to have another
// identity. It is not on a UFS1 volume whose kernel sets no generation numbers.
func (id Identity) Unique() bool { return id.Gen != 0 || id.Birth != Time{} }

// Succession says whether two states of an inode are of one file.
type Succession int

// Without generation numbers and birth times, a changed file looks like a new one.
const (
	SameFile Succession = iota
	OtherFile
	UnknownFile
)

// Succession compares a with a later state. A file that had no generation number
// may have been given one since. A directory of unknown identity is taken for the
// same, as it has no contents to give away.
func (a *Attr) Succession(later *Attr) Succession {
	numbered := a.Gen != 0 && later.Gen != 0
	switch {
	case a.Mode.Type() != later.Mode.Type(), numbered && a.Gen != later.Gen, !numbered && a.Birth != later.Birth:
		return OtherFile
	case numbered || a.Birth != Time{} || a.Ctime == later.Ctime || a.Mode.Type() == TypeDir:
		return SameFile
	}
	return UnknownFile
}

// Inode is a parsed inode.
type Inode struct {
	Attr
	Allocated int64  // bytes held, with indirect and attribute blocks
	Raw       []byte // as on disk; block pointers are read from here
}

// Extent is a range of bytes, counted from the volume's start.
type Extent struct{ Offset, Length int64 }

// End is the offset just past e.
func (e Extent) End() int64 { return e.Offset + e.Length }
