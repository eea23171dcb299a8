package ufs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// ErrBadEntry reports damage in a directory.
var ErrBadEntry = errors.New("damaged directory entry")

// MaxNameLength is the longest name in a directory.
const MaxNameLength = 255

const (
	portableDirBlock = 512
	entryHeader      = 8
)

// DirFormat says how a volume's directories are laid out. An entry is
//
//	inode u32 | distance to the next u16 | type u8 | name's length u8 | name | NUL, to a multiple of 4
type DirFormat struct {
	Order binary.ByteOrder
	Old   bool // Old is the format before 4.4BSD, with a 16-bit name length and no type byte.
	Block int  // No entry crosses a multiple of Block, which is 512, or 1024 on Darwin.
}

// DirEntry is one name in a directory.
type DirEntry struct {
	Ino  Ino
	Type uint8  // Type is as Mode.EntryType returns it, or 0 in the old format.
	Name []byte // Name aliases the directory's data.
}

// Size returns the smallest number of bytes that e takes in a directory.
func (e DirEntry) Size() int { return entrySize(len(e.Name)) }

func entrySize(nameLength int) int { return roundUp(entryHeader+nameLength+1, 4) }

// DirFormat returns the format of the volume's directories.
func (s *Superblock) DirFormat() DirFormat {
	return DirFormat{Order: s.Order, Old: s.Version == 1 && s.inlineLimit == 0, Block: s.dirBlock}
}

// Entries yields the entries in data, including ".", ".." and whiteouts. The data must start at a directory block.
// No name is empty or holds a slash or NUL. For a damaged entry it yields ErrBadEntry, and then continues
// at the next entry if only the name is bad, and otherwise at the next directory block.
func (f DirFormat) Entries(data []byte) iter.Seq2[DirEntry, error] {
	return func(yield func(DirEntry, error) bool) {
		for at := 0; at < len(data); {
			e, distance, fault := f.entry(data[at:], f.Block-at%f.Block)
			if fault != "" && !yield(DirEntry{}, fmt.Errorf("%w at byte %d: %s", ErrBadEntry, at, fault)) {
				return
			}
			if e.Ino != 0 && !yield(e, nil) {
				return
			}
			at += distance
		}
	}
}

// entry parses the entry at the start of data, with room bytes left in its directory block.
func (f DirFormat) entry(data []byte, room int) (e DirEntry, distance int, fault string) {
	if len(data) < entryHeader {
		return DirEntry{}, room, "cut short"
	}
	distance = int(f.Order.Uint16(data[4:]))
	if distance%4 != 0 || distance < entrySize(0) || distance > room {
		return DirEntry{}, room, "impossible length"
	}
	if e.Ino = Ino(f.Order.Uint32(data)); e.Ino == 0 {
		return e, distance, ""
	}
	length := int(data[7])
	if f.Old {
		length = int(f.Order.Uint16(data[6:]))
	} else {
		e.Type = data[6]
	}
	if length > MaxNameLength || entrySize(length) > distance || entryHeader+length > len(data) {
		return DirEntry{}, room, "the name does not fit"
	}
	e.Name = data[entryHeader : entryHeader+length]
	if length == 0 || bytes.IndexByte(e.Name, '/') >= 0 || bytes.IndexByte(e.Name, 0) >= 0 {
		return DirEntry{}, distance, "impossible name"
	}
	return e, distance, ""
}

// Pack lays entries out in whole directory blocks, and adds empty blocks up to at least size bytes.
func (f DirFormat) Pack(entries iter.Seq[DirEntry], size int) []byte {
	out := make([]byte, 0, roundUp(size, f.Block))
	at := 0 // The next entry goes at this offset if it fits.
	var last []byte
	newBlock := func() {
		at = len(out)
		out = append(out, make([]byte, f.Block)...)
		f.Order.PutUint16(out[at+4:], uint16(f.Block))
		last = nil
	}
	for e := range entries {
		if at+e.Size() > len(out) {
			newBlock()
		}
		if last != nil {
			f.Order.PutUint16(last[4:], uint16(len(last)))
		}
		last = out[at : at+e.Size()]
		f.Order.PutUint32(last, uint32(e.Ino))
		f.Order.PutUint16(last[4:], uint16(len(out)-at))
		if f.Old {
			f.Order.PutUint16(last[6:], uint16(len(e.Name)))
		} else {
			last[6], last[7] = e.Type, uint8(len(e.Name))
		}
		copy(last[entryHeader:], e.Name)
		at += e.Size()
	}
	for len(out) < size {
		newBlock()
	}
	return out
}

// Portable returns the valid entries of data in the form that every restore reads: the new format, in blocks of
// 512 bytes, in the same byte order. It returns data itself unless that is damaged, or in the old or Darwin's format.
// The result is never shorter than data, and seldom longer.
func (f DirFormat) Portable(data []byte) []byte {
	if !f.Old && f.Block == portableDirBlock && len(data)%portableDirBlock == 0 && f.valid(data) {
		return data
	}
	return DirFormat{Order: f.Order, Block: portableDirBlock}.Pack(func(yield func(DirEntry) bool) {
		for e, err := range f.Entries(data) {
			if err == nil && !yield(e) {
				return
			}
		}
	}, len(data))
}

func (f DirFormat) valid(data []byte) bool {
	for _, err := range f.Entries(data) {
		if err != nil {
			return false
		}
	}
	return true
}
