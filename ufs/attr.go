package ufs

import (
	"cmp"
	"time"
)

// Ino is an inode number.
type Ino uint32

// These inode numbers have a fixed meaning.
const (
	WhiteoutIno = 1 // Whiteout entries refer to this inode, which is never allocated.
	RootIno     = 2
)

// Time is a timestamp as an inode stores it.
type Time struct {
	Sec  int64
	Nsec int32
}

// Time converts t to a time.Time.
func (t Time) Time() time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }

// Compare returns -1 if t is before u, +1 if it is after u, and 0 if they are equal.
func (t Time) Compare(u Time) int {
	return cmp.Or(cmp.Compare(t.Sec, u.Sec), cmp.Compare(t.Nsec, u.Nsec))
}

// Mode is a file's type and permissions.
type Mode uint16

// These are the file types.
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

// Type returns m without its permissions.
func (m Mode) Type() Mode { return m & 0o170000 }

// Perm returns the permissions in m, including the set-ID and sticky bits.
func (m Mode) Perm() Mode { return m & 0o7777 }

// EntryType returns the type byte of a directory entry for a file of this mode.
func (m Mode) EntryType() uint8 { return uint8(m >> 12) }

// These are the file flags of chflags(2). FlagLog marks NetBSD's journal.
const (
	FlagNoDump          = 0x00000001
	FlagOpaque          = 0x00000008
	FlagArchived        = 0x00010000
	FlagSystemImmutable = 0x00020000
	FlagSystemAppend    = 0x00040000
	FlagSystemNoUnlink  = 0x00100000
	FlagSnapshot        = 0x00200000
	FlagLog             = 0x00400000
)

// Attr holds a file's metadata: the fields of its inode, without the block pointers.
type Attr struct {
	Ino                        Ino
	Mode                       Mode
	Links                      int32
	UID, GID                   uint32
	Size                       int64
	Atime, Mtime, Ctime, Birth Time
	Flags                      uint32
	Gen                        uint32
	Rdev                       uint64 // Rdev is set only for a device.
	ExtSize                    int32  // ExtSize is the size of the extended attributes in bytes.
}

// Identity holds the fields that stay the same for as long as an inode number belongs to one file.
type Identity struct {
	Type  Mode
	Gen   uint32
	Birth Time
}

// Identity returns the file's identity. If there is a generation number, the birth time is left out,
// because utimes(2) can change it.
func (a *Attr) Identity() Identity {
	if a.Gen != 0 {
		return Identity{Type: a.Mode.Type(), Gen: a.Gen}
	}
	return Identity{Type: a.Mode.Type(), Birth: a.Birth}
}

// Unique reports whether the next file to use this inode number is certain to have a different identity.
// That is not so on a UFS1 volume whose kernel sets no generation numbers.
func (id Identity) Unique() bool { return id.Gen != 0 || id.Birth != Time{} }

// Succession says whether two states of an inode belong to the same file.
type Succession int

// The result is UnknownFile if the inode has changed and has neither a generation number nor a birth time.
// A changed file then looks the same as a new one.
const (
	SameFile Succession = iota
	OtherFile
	UnknownFile
)

// Succession compares a with a later state of the inode. A file that had no generation number may have been
// given one since. A directory of unknown identity counts as the same file, since a mistake exposes no file's data.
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
	Allocated int64  // Allocated counts the bytes of all its blocks, including indirect and attribute blocks.
	Raw       []byte // Raw is the inode as it is on disk. The block pointers are read from it.
}

// Extent is a range of bytes, counted from the volume's start.
type Extent struct{ Offset, Length int64 }

// End returns the offset just past e.
func (e Extent) End() int64 { return e.Offset + e.Length }
