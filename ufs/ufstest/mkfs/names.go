package mkfs

import (
	"maps"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs"
)

// Lookup returns the file at path, if there is one. It follows no symlinks, and treats a whiteout as absent.
func (n Node) Lookup(path string) (Node, bool) {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" {
			continue
		}
		if n.Ino = n.fs.index(n.Ino).names[name].ino; n.Ino < ufs.RootIno {
			return Node{}, false
		}
	}
	return n, true
}

// At returns the file at path, which must exist.
func (n Node) At(path string) Node {
	found, ok := n.Lookup(path)
	if !ok {
		n.fs.failf("%q does not exist", path)
	}
	return found
}

// Names returns a directory's names, sorted, with whiteouts but without "." and "..".
func (n Node) Names() []string {
	names := slices.Sorted(maps.Keys(n.fs.index(n.Ino).names))
	return slices.DeleteFunc(names, func(name string) bool { return name == "." || name == ".." })
}

func (n Node) split(path string) (dir Node, name string) {
	slash := strings.LastIndexByte(path, '/') + 1
	return n.At(path[:slash]), path[slash:]
}

// updateEntry sets or removes a name in the directory n, updates its times, and adds subdirs to its link count.
func (n Node) updateEntry(name string, ino ufs.Ino, mode ufs.Mode, subdirs int32) {
	n.change(func(dir *inode) {
		dir.Mtime = dir.Ctime
		if dir.Links += subdirs; dir.Links > 65500 {
			n.fs.failf("inode %d has too many subdirectories", n.Ino)
		}
		n.fs.setEntry(dir, name, ino, mode)
	})
}

// subdirs returns what a file of this mode adds to its directory's link count.
func subdirs(mode ufs.Mode) int32 {
	if mode.Type() == ufs.TypeDir {
		return 1
	}
	return 0
}

func (n Node) splitUnused(path string) (dir Node, name string) {
	dir, name = n.split(path)
	if _, taken := dir.Lookup(name); taken {
		n.fs.failf("%q exists", path)
	}
	return dir, name
}

func (n Node) create(path string, mode ufs.Mode, fill func(in *inode, parent ufs.Ino)) Node {
	dir, name := n.splitUnused(path)
	in := n.fs.newInode(dir.Ino, mode, n.fs.stamp())
	fill(in, dir.Ino)
	n.fs.store(in)
	dir.updateEntry(name, in.Ino, mode, subdirs(mode))
	return Node{n.fs, in.Ino}
}

func (fs *FS) fillDir(in *inode, parent ufs.Ino) {
	kind := in.Mode.EntryType()
	dots := []ufs.DirEntry{{Ino: in.Ino, Type: kind, Name: []byte(".")}, {Ino: parent, Type: kind, Name: []byte("..")}}
	in.Links = 2
	fs.extend(in, 0, fs.Super.DirFormat().Pack(slices.Values(dots), 0))
}

func (fs *FS) makeRoot() {
	root := fs.newInode(ufs.RootIno, ufs.TypeDir|0o755, fs.stamp())
	fs.fillDir(root, ufs.RootIno)
	fs.store(root)
}

// Mkdir makes a directory.
func (n Node) Mkdir(path string) Node { return n.create(path, ufs.TypeDir|0o755, n.fs.fillDir) }

// MkdirAll makes whatever directories of path are missing.
func (n Node) MkdirAll(path string) Node {
	for name := range strings.SplitSeq(path, "/") {
		next, ok := n.Lookup(name)
		if !ok {
			next = n.Mkdir(name)
		}
		n = next
	}
	return n
}

// WriteFile makes a regular file that holds data. If the file exists, it keeps its inode.
func (n Node) WriteFile(path string, data []byte) Node {
	if file, ok := n.Lookup(path); ok {
		return file.Truncate(0).Append(data)
	}
	return n.create(path, ufs.TypeFile|0o644, func(in *inode, _ ufs.Ino) { n.fs.extend(in, 0, data) })
}

// Symlink makes a symlink to target.
func (n Node) Symlink(target, path string) Node {
	return n.create(path, ufs.TypeSymlink|0o755, func(in *inode, _ ufs.Ino) {
		if size := int64(len(target)); size < n.fs.super.get32(fsLinkLimit) {
			in.Size = size
			n.fs.pages.write(int64(n.fs.inodeSlot(in, 0)), []byte(target))
		} else {
			n.fs.extend(in, 0, []byte(target))
		}
	})
}

// Mknod makes a device, FIFO or socket; mode has both type and permissions. A device's rdev is major<<8|minor.
func (n Node) Mknod(path string, mode ufs.Mode, rdev uint64) Node {
	return n.create(path, mode, func(in *inode, _ ufs.Ino) { in.Rdev = rdev })
}

// Whiteout makes a whiteout entry. A file of any type may later take its name.
func (n Node) Whiteout(path string) {
	dir, name := n.splitUnused(path)
	dir.updateEntry(name, ufs.WhiteoutIno, ufs.TypeWhiteout, 0)
}

// Link gives an existing file a further name, as link(2) does.
func (n Node) Link(from, to string) Node {
	dir, name := n.splitUnused(to)
	file := n.At(from).change(func(in *inode) {
		if in.Links++; in.Mode.Type() == ufs.TypeDir {
			n.fs.failf("%q is a directory", from)
		}
	})
	dir.updateEntry(name, file.Ino, file.Stat().Mode, 0)
	return file
}

// Remove removes a file, a whiteout, or a directory with all that is in it.
func (n Node) Remove(path string) {
	dir, name := n.split(path)
	file, ok := dir.Lookup(name)
	if !ok {
		dir.updateEntry(name, 0, 0, 0)
		return
	}
	a := file.Stat()
	if a.Mode.Type() == ufs.TypeDir {
		for _, child := range file.Names() {
			file.Remove(child)
		}
	}
	dir.updateEntry(name, 0, 0, -subdirs(a.Mode))
	if a.Mode.Type() == ufs.TypeDir || a.Links == 1 {
		file.Clear()
	} else {
		file.change(func(in *inode) { in.Links-- })
	}
}

// Rename moves a file or directory, and removes whatever was at to.
func (n Node) Rename(from, to string) Node {
	fromDir, fromName := n.split(from)
	toDir, toName := n.split(to)
	file := fromDir.At(fromName)
	mode := file.Stat().Mode
	if old, ok := toDir.Lookup(toName); old == file {
		return file
	} else if ok {
		toDir.Remove(toName)
	}
	file.change(func(in *inode) {
		if mode.Type() != ufs.TypeDir {
			return
		}
		for up := toDir; up.Ino != ufs.RootIno; up = up.At("..") {
			if up == file {
				n.fs.failf("%q cannot move into itself", from)
			}
		}
		n.fs.setEntry(in, "..", toDir.Ino, mode)
	})
	toDir.updateEntry(toName, file.Ino, mode, subdirs(mode))
	fromDir.updateEntry(fromName, 0, 0, -subdirs(mode))
	return file
}

// SetEntry points path at the inode ino with this type, or removes the entry if ino is 0, as fsck does.
// No time or link count changes, and the directory's inode changes only if the directory must grow.
func (n Node) SetEntry(path string, ino ufs.Ino, kind ufs.Mode) {
	parent, name := n.split(path)
	dir := n.fs.inode(parent.Ino)
	n.fs.setEntry(dir, name, ino, kind)
	n.fs.store(dir)
}
