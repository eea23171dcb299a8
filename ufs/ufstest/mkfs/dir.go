package mkfs

import (
	"maps"
	"slices"

	"github.com/warmdump/warmdump/ufs"
)

// maxIndexed bounds memory. After this many entries have been indexed, all indexes but a huge directory's are dropped.
const maxIndexed = 1 << 20

// A dirIndex finds a name without reading the whole directory.
type dirIndex struct {
	names      map[string]place
	searchFrom int64 // The search for room for a new entry starts at this directory block.
}

type place struct {
	ino   ufs.Ino
	block int32 // This is the offset of the entry's block in the directory.
}

func (fs *FS) index(ino ufs.Ino) *dirIndex {
	if x := fs.dirs[ino]; x != nil {
		return x
	}
	dir := fs.inode(ino)
	if dir.Mode.Type() != ufs.TypeDir {
		fs.failf("inode %d is not a directory", ino)
	}
	if fs.indexed > maxIndexed {
		fs.dropIndexes()
	}
	x := &dirIndex{names: map[string]place{}}
	for block := int64(0); block < dir.Size; block += fs.dirBlock() {
		for _, e := range fs.entries(dir, block) {
			x.names[string(e.Name)] = place{e.Ino, int32(block)}
		}
	}
	fs.dirs[ino] = x
	fs.indexed += len(x.names)
	return x
}

func (fs *FS) dropIndexes() {
	largest := 0
	for _, x := range fs.dirs {
		largest = max(largest, len(x.names))
	}
	maps.DeleteFunc(fs.dirs, func(_ ufs.Ino, x *dirIndex) bool { return len(x.names) < max(largest, maxIndexed/8) })
	fs.indexed = 0
}

func (fs *FS) dirBlock() int64 { return int64(fs.Super.DirFormat().Block) }

func (fs *FS) entries(dir *inode, block int64) []ufs.DirEntry {
	entries := make([]ufs.DirEntry, 0, 32)
	if block < dir.Size {
		for e, err := range fs.Super.DirFormat().Entries(fs.pages.read(fs.locate(dir, block, false), fs.dirBlock())) {
			fs.must(err)
			entries = append(entries, e)
		}
	}
	return entries
}

// setEntry points name at ino, or removes the name if ino is 0. The caller must store dir.
func (fs *FS) setEntry(dir *inode, name string, ino ufs.Ino, mode ufs.Mode) {
	if name == "" || len(name) > ufs.MaxNameLength {
		fs.failf("%q is no name", name)
	}
	x, format := fs.index(dir.Ino), fs.Super.DirFormat()
	entry := ufs.DirEntry{Ino: ino, Type: mode.EntryType(), Name: []byte(name)}
	old, exists := x.names[name]
	block := int64(old.block)
	var entries []ufs.DirEntry
	switch {
	case exists:
		entries = fs.entries(dir, block)
		i := slices.IndexFunc(entries, func(e ufs.DirEntry) bool { return string(e.Name) == name })
		if entries[i] = entry; ino == 0 {
			entries = slices.Delete(entries, i, i+1)
			x.searchFrom = min(x.searchFrom, block)
		}
	case ino == 0:
		fs.failf("%q does not exist", name)
	default:
		for block = x.searchFrom; ; block += fs.dirBlock() {
			if entries = append(fs.entries(dir, block), entry); entriesSize(entries) <= format.Block {
				break
			}
		}
		x.searchFrom = block
		fs.indexed++
	}
	fs.extend(dir, block, format.Pack(slices.Values(entries), format.Block))
	if x.names[name] = (place{ino, int32(block)}); ino == 0 {
		delete(x.names, name)
	}
}

func entriesSize(entries []ufs.DirEntry) (size int) {
	for _, e := range entries {
		size += e.Size()
	}
	return size
}
