package restore

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// inventory is a tree with a summary of each file, from a chain or from a volume.
type inventory struct {
	*tree
	files []summary // files is indexed by tree.indexOf.
}

// summary holds the parts of an inode that are compared. It omits the access time, which reading a file changes.
// The mode is 0 for an inode that does not exist.
type summary struct {
	size       int64
	mtime      ufs.Time
	contents   contentSum
	attributes uint64
	uid, gid   uint32
	flags      uint32
	device     uint32 // An archive header holds only 32 bits of a device number.
	mode       ufs.Mode
}

func (inv inventory) summaryOf(ino ufs.Ino) summary {
	if d := inv.byIno[ino]; d != nil {
		return summarise(d.file, 0)
	}
	return inv.files[inv.indexOf(ino)]
}

func summarise(f *tape.File, contents contentSum) summary {
	s := summary{mode: f.Mode, uid: f.UID, gid: f.GID, mtime: f.Mtime, flags: f.Flags &^ ufs.FlagSnapshot}
	switch f.Mode.Type() {
	case ufs.TypeFile, ufs.TypeSymlink:
		s.size, s.contents = f.Length, contents
	case ufs.TypeChar, ufs.TypeBlock:
		s.device = uint32(f.Rdev)
	}
	for _, a := range f.Attributes {
		s.attributes += xxh3.HashSeed(a.Value, xxh3.HashString(a.Name))
	}
	return s
}

// differences names the ways in which two summaries differ.
func (s summary) differences(o summary) string {
	if s.mode.Type() != o.mode.Type() {
		return "type"
	}
	var names []string
	for _, field := range [...]struct {
		name string
		same bool
	}{
		{"contents", s.contents == o.contents},
		{"size", s.size == o.size},
		{"device number", s.device == o.device},
		{"mode", s.mode == o.mode},
		{"owner", s.uid == o.uid && s.gid == o.gid},
		{"modification time", s.mtime == o.mtime},
		{"flags", s.flags == o.flags},
		{"attributes", s.attributes == o.attributes},
	} {
		if !field.same {
			names = append(names, field.name)
		}
	}
	return strings.Join(names, ", ")
}

// contentSum is a digest of a file's sectors. It does not depend on how the data is divided among calls to add, or on
// which zeros are holes.
type contentSum uint64

var zeroSector [512]byte

// add takes data that starts at a sector, and ends at one or at the file's end.
func (c *contentSum) add(offset int64, data []byte) {
	for len(data) > 0 {
		sector := data[:min(len(data), len(zeroSector))]
		if !bytes.Equal(sector, zeroSector[:len(sector)]) {
			var placed [16]byte
			binary.LittleEndian.PutUint64(placed[:], xxh3.Hash(sector))
			binary.LittleEndian.PutUint64(placed[8:], uint64(offset))
			*c += contentSum(xxh3.Hash(placed[:]))
		}
		data, offset = data[len(sector):], offset+int64(len(sector))
	}
}
