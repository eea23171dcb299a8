package mkfs

import (
	"time"

	"github.com/warmdump/warmdump/ufs"
)

// Node is a file or directory of an FS. The methods that change it set its ctime, unless they say
// otherwise, and return it so that calls can be chained.
type Node struct {
	fs  *FS
	Ino ufs.Ino
}

// Stat returns the file's metadata.
func (n Node) Stat() ufs.Attr { return n.fs.inode(n.Ino).Attr }

// InodeOffset returns where the inode lies in the image.
func (n Node) InodeOffset() int64 { return n.fs.Super.InodeOffset(n.Ino) }

// Map returns where the data lies, in the file's order, and the indirect blocks.
func (n Node) Map() (runs []ufs.Run, indirect []ufs.Indirect) {
	fs := n.fs
	var in ufs.Inode
	fs.must(fs.Super.ParseInode(n.Ino, fs.pages.read(n.InodeOffset(), int64(fs.Super.InodeSize)), &in))
	runs, indirect, err := fs.Super.Direct(&in, nil, nil)
	for i := 0; err == nil && i < len(indirect); i++ {
		block := indirect[i]
		runs, indirect, err = fs.Super.Expand(&in, block, fs.pages.read(block.Offset, block.Length), runs, indirect)
	}
	fs.must(err)
	return runs, indirect
}

func (n Node) change(edit func(*inode)) Node {
	in := n.fs.inode(n.Ino)
	in.Ctime = n.fs.stamp()
	edit(in)
	n.fs.store(in)
	return n
}

func (n Node) modify(edit func(*inode)) Node {
	return n.change(func(in *inode) {
		if in.Mode.Type() != ufs.TypeFile {
			n.fs.failf("inode %d is not a regular file", n.Ino)
		}
		in.Mtime = in.Ctime
		edit(in)
	})
}

// WriteAt writes to a regular file. Writing past the end leaves a hole.
func (n Node) WriteAt(data []byte, offset int64) Node {
	return n.modify(func(in *inode) { n.fs.extend(in, offset, data) })
}

// Append writes at the end of a regular file.
func (n Node) Append(data []byte) Node {
	return n.modify(func(in *inode) { n.fs.extend(in, in.Size, data) })
}

// Truncate shortens a regular file, or extends it with a hole.
func (n Node) Truncate(size int64) Node {
	return n.modify(func(in *inode) { n.fs.resize(in, size) })
}

// Chmod sets the permissions. Files start with 0644, directories and symlinks with 0755.
func (n Node) Chmod(perm ufs.Mode) Node {
	return n.change(func(in *inode) { in.Mode = in.Mode.Type() | perm.Perm() })
}

// Chown sets the owner and group, which start as 0.
func (n Node) Chown(uid, gid uint32) Node {
	return n.change(func(in *inode) { in.UID, in.GID = uid, gid })
}

// Chflags sets the flags, such as ufs.FlagNoDump.
func (n Node) Chflags(flags uint32) Node { return n.change(func(in *inode) { in.Flags = flags }) }

// Chtimes sets atime and mtime, as utimes(2) does.
func (n Node) Chtimes(atime, mtime time.Time) Node {
	return n.change(func(in *inode) { in.Atime, in.Mtime = timeOf(atime), timeOf(mtime) })
}

// SetAttrs replaces all extended attributes. UFS2 has room for two blocks of them.
func (n Node) SetAttrs(attrs ...ufs.ExtAttr) Node {
	var area []byte
	for _, a := range attrs {
		valueAt := roundUp(7+len(a.Name), 8)
		f := n.fs.fields(make([]byte, valueAt+roundUp(len(a.Value), 8)))
		f.put32(0, int64(len(f.raw)))
		f.raw[4], f.raw[5], f.raw[6] = a.Namespace, byte(len(f.raw)-valueAt-len(a.Value)), byte(len(a.Name))
		copy(f.raw[7:], a.Name)
		copy(f.raw[valueAt:], a.Value)
		area = append(area, f.raw...)
	}
	return n.change(func(in *inode) { n.fs.setAttrArea(in, area) })
}

// Access sets only the atime, as reading the file does.
func (n Node) Access() Node { return n.Edit(func(a *ufs.Attr) { a.Atime = n.fs.stamp() }) }

// Edit sets any of the inode's fields, without updating its ctime. The check-hash stays valid.
func (n Node) Edit(edit func(*ufs.Attr)) Node {
	in := n.fs.inode(n.Ino)
	edit(&in.Attr)
	n.fs.store(in)
	return n
}

// Overwrite changes data in place without changing the inode, as swapping to a file does.
func (n Node) Overwrite(data []byte, offset int64) Node {
	in := n.fs.inode(n.Ino)
	if offset+int64(len(data)) > in.Size {
		n.fs.failf("overwriting past the end of inode %d", n.Ino)
	}
	n.fs.write(in, offset, data, false)
	return n
}

// Clear frees the inode and its blocks, and leaves the entries that name it, as a crash can.
func (n Node) Clear() { n.fs.freeInode(n.fs.inode(n.Ino)) }
