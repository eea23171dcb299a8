package ufs

import "encoding/binary"

// DirFormat says how a volume's directories are laid out.
type DirFormat struct {
	Order binary.ByteOrder
	Old   bool // before 4.4BSD: a 16-bit name length and no type byte
	Block int  // no entry crosses a multiple of this: 512, or 1024 on Darwin
}

// DirEntry is one name in a directory.
type DirEntry struct {
	Ino  Ino
	Type uint8  // as Mode.EntryType; 0 in the old format
	Name []byte // aliases the directory's data
}
