package mkfs

import "github.com/warmdump/warmdump/ufs"

// inode is an inode being changed. Its block pointers are changed in place, through their slots.
type inode struct {
	ufs.Attr
	Allocated int64
	offset    int64
	inline    bool // The space of the block pointers holds a symlink's target.
	dataGroup int  // The search for the file's next block starts in this group.
}

func (fs *FS) inode(ino ufs.Ino) *inode {
	offset := fs.Super.InodeOffset(ino)
	var parsed ufs.Inode
	if fs.must(fs.Super.ParseInode(ino, fs.pages.view(offset), &parsed)); parsed.Mode == 0 {
		fs.failf("inode %d is free", ino)
	}
	_, inline := fs.Super.InlineLink(&parsed)
	return &inode{parsed.Attr, parsed.Allocated, offset, inline, fs.groupOf(ino)}
}

func (fs *FS) generationAt() int {
	if fs.Super.Version == 1 {
		return 108
	}
	return 80
}

func (fs *FS) newInode(parent ufs.Ino, mode ufs.Mode, now ufs.Time) *inode {
	ino := fs.allocateInode(parent, mode)
	in := &inode{offset: fs.Super.InodeOffset(ino), dataGroup: fs.groupOf(ino)}
	in.Attr = ufs.Attr{Ino: ino, Mode: mode, Links: 1, Atime: now, Mtime: now, Ctime: now, Birth: now}
	if fs.options.Generations {
		in.Gen = uint32(fs.fields(fs.pages.view(in.offset)).get32(fs.generationAt())) + uint32(ino)*2654435761 | 1
	}
	return in
}

// freeInode frees the file's blocks, and zeroes its inode except for the generation number, as the BSDs do.
func (fs *FS) freeInode(in *inode) {
	if !in.inline {
		fs.resize(in, 0)
	}
	fs.setAttrArea(in, nil)
	f := fs.fields(fs.pages.edit(in.offset)[:fs.Super.InodeSize])
	clear(f.raw)
	f.put32(fs.generationAt(), int64(in.Gen))
	fs.markInode(in.Ino, in.Mode, false)
	delete(fs.dirs, in.Ino)
}

func (fs *FS) store(in *inode) {
	f := fs.fields(fs.pages.edit(in.offset)[:fs.Super.InodeSize])
	f.put16(0, int64(in.Mode))
	f.put16(2, int64(in.Links))
	f.put32(fs.generationAt(), int64(in.Gen))
	if fs.Super.Version == 1 {
		fs.encode1(f, in)
	} else {
		fs.encode2(f, in)
	}
}

func (fs *FS) encode1(f fields, in *inode) {
	f.put64(8, in.Size)
	for i, t := range [...]ufs.Time{in.Atime, in.Mtime, in.Ctime} {
		f.put32(16+8*i, t.Sec)
		f.put32(20+8*i, int64(t.Nsec))
	}
	if in.Rdev != 0 {
		f.put32(40, int64(in.Rdev))
	}
	f.put32(100, int64(in.Flags))
	f.put32(104, in.Allocated/512)
	if fs.Super.DirFormat().Old {
		f.put16(4, int64(in.UID))
		f.put16(6, int64(in.GID))
	} else {
		f.put32(112, int64(in.UID))
		f.put32(116, int64(in.GID))
	}
}

func (fs *FS) encode2(f fields, in *inode) {
	f.put32(4, int64(in.UID))
	f.put32(8, int64(in.GID))
	f.put64(16, in.Size)
	f.put64(24, in.Allocated/512)
	for i, t := range [...]ufs.Time{in.Atime, in.Mtime, in.Ctime, in.Birth} {
		f.put64(32+8*i, t.Sec)
	}
	for i, t := range [...]ufs.Time{in.Mtime, in.Atime, in.Ctime, in.Birth} {
		f.put32(64+4*i, int64(t.Nsec))
	}
	f.put32(88, int64(in.Flags))
	f.put32(92, int64(in.ExtSize))
	if in.Rdev != 0 {
		f.put64(112, int64(in.Rdev))
	}
	if fs.hashed() {
		f.putHash(244)
	}
}
