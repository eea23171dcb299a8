//go:build linux || freebsd

package mount

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
)

const (
	// kernelCacheTime is how long the kernel may cache names and attributes, which never change.
	kernelCacheTime = 365 * 24 * time.Hour
	statBlockSize   = 128 << 10
	maxLinkLength   = 4095
)

func fillAttr(out *fuse.Attr, in *ufs.Inode) {
	*out = fuse.Attr{
		Ino: uint64(in.Ino), Mode: uint32(in.Mode), Nlink: uint32(max(in.Links, 0)),
		Owner: fuse.Owner{Uid: in.UID, Gid: in.GID},
		Size:  uint64(in.Size), Blocks: uint64(in.Allocated / 512), Blksize: statBlockSize,
		Atime: uint64(in.Atime.Sec), Atimensec: uint32(in.Atime.Nsec),
		Mtime: uint64(in.Mtime.Sec), Mtimensec: uint32(in.Mtime.Nsec),
		Ctime: uint64(in.Ctime.Sec), Ctimensec: uint32(in.Ctime.Nsec),
		Rdev: uint32(unix.Mkdev(ufs.DeviceNumbers(in.Rdev))),
	}
}

func (b *bridge) fillEntry(out *fuse.EntryOut, parent ufs.Ino, e entry) error {
	in, err := b.view.inode(b.ctx, e.ino)
	if err != nil {
		return fmt.Errorf("its entry %q: %w", e.name, err)
	}
	out.NodeId = uint64(nodeOf(in, parent))
	fillAttr(&out.Attr, in)
	out.SetEntryTimeout(kernelCacheTime)
	out.SetAttrTimeout(kernelCacheTime)
	return nil
}

func (b *bridge) GetAttr(_ <-chan struct{}, req *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.SetTimeout(kernelCacheTime)
	if req.NodeId == fuse.FUSE_ROOT_ID {
		fillAttr(&out.Attr, b.root)
		return fuse.OK
	}
	return b.answer(&req.InHeader, func(in *ufs.Inode) error {
		fillAttr(&out.Attr, in)
		return nil
	})
}

func (b *bridge) Lookup(_ <-chan struct{}, header *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return b.answer(header, func(in *ufs.Inode) error {
		if len(name) > ufs.MaxNameLength {
			return errno(syscall.ENAMETOOLONG)
		}
		dir, err := b.view.directory(b.ctx, in.Ino)
		if err != nil {
			return err
		}
		if e, ok := dir.lookup(name); ok {
			return b.fillEntry(out, in.Ino, e)
		}
		return cmp.Or[error](dir.damage, errno(fuse.ENOENT))
	})
}

func (b *bridge) Open(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return b.open(fuse.CAP_NO_OPEN_SUPPORT, out)
}

func (b *bridge) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return b.open(fuse.CAP_NO_OPENDIR_SUPPORT, out)
}

// open answers ENOSYS if the kernel has the capability canSkip, which tells the kernel to send no more opens.
func (b *bridge) open(canSkip uint64, out *fuse.OpenOut) fuse.Status {
	if b.server.KernelSettings().Flags64()&canSkip != 0 {
		return fuse.ENOSYS
	}
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

func (b *bridge) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (b *bridge) ReadDir(_ <-chan struct{}, req *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return b.list(req, func(_ ufs.Ino, e entry) bool { return out.AddDirEntry(dirEntry(e)) })
}

func (b *bridge) ReadDirPlus(_ <-chan struct{}, req *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return b.list(req, func(parent ufs.Ino, e entry) bool {
		slot := out.AddDirLookupEntry(dirEntry(e))
		// If the inode cannot be read, the slot stays blank. The kernel then looks the name up, and gets the error.
		if slot != nil && !e.isDot() && b.fillEntry(slot, parent, e) == nil {
			out.FixMode(slot.Mode)
		}
		return slot != nil
	})
}

func dirEntry(e entry) fuse.DirEntry {
	return fuse.DirEntry{Name: e.name, Ino: uint64(e.ino), Mode: uint32(e.kind)}
}

// list passes entries to add until it returns false. A damaged directory yields its valid entries, and then an error.
func (b *bridge) list(req *fuse.ReadIn, add func(parent ufs.Ino, e entry) bool) fuse.Status {
	return b.answer(&req.InHeader, func(in *ufs.Inode) error {
		if req.Offset == 0 {
			b.view.noteListing(in.Ino)
		}
		dir, err := b.view.directory(b.ctx, in.Ino)
		if err != nil {
			return err
		}
		if req.Offset >= uint64(len(dir.entries)) {
			return dir.damage
		}
		for _, e := range dir.entries[req.Offset:] {
			if !add(in.Ino, e) {
				break
			}
		}
		return nil
	})
}

func (b *bridge) Read(_ <-chan struct{}, req *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	var data []byte
	status := b.answer(&req.InHeader, func(in *ufs.Inode) error {
		if req.Offset >= uint64(in.Size) {
			return nil
		}
		data = buf[:min(uint64(len(buf)), uint64(in.Size)-req.Offset)]
		return b.view.read(b.ctx, in, node(req.NodeId).parent(), data, int64(req.Offset))
	})
	if !status.Ok() {
		return nil, status
	}
	return fuse.ReadResultData(data), status
}

func (b *bridge) Readlink(_ <-chan struct{}, header *fuse.InHeader) (target []byte, status fuse.Status) {
	status = b.answer(header, func(in *ufs.Inode) error {
		if in.Size > maxLinkLength {
			return fmt.Errorf("a symbolic link of %d bytes", in.Size)
		}
		data := make([]byte, in.Size)
		err := b.view.read(b.ctx, in, 0, data, 0)
		if err == nil {
			target = data
		}
		return err
	})
	return target, status
}

// Lseek serves SEEK_DATA and SEEK_HOLE.
func (b *bridge) Lseek(_ <-chan struct{}, req *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	return b.answer(&req.InHeader, func(in *ufs.Inode) error {
		if req.Offset >= uint64(in.Size) {
			return errno(syscall.ENXIO)
		}
		at := int64(req.Offset)
		for run, err := range b.view.runs(b.ctx, in, at) {
			if err != nil {
				return err
			}
			if req.Whence == unix.SEEK_DATA {
				out.Offset = uint64(max(at, run.Logical))
				return nil
			}
			if run.Logical > at {
				break
			}
			at = run.Logical + run.Length
		}
		if req.Whence == unix.SEEK_DATA {
			return errno(syscall.ENXIO)
		}
		out.Offset = uint64(at)
		return nil
	})
}

// answerXAttr answers with the bytes that pick makes of a file's extended attributes, or with only their size if dest
// is too short. Along with an error, pick gets the attributes that could be read.
func (b *bridge) answerXAttr(header *fuse.InHeader, dest []byte, pick func([]ufs.ExtAttr, error) ([]byte, error)) (size uint32, status fuse.Status) {
	status = b.answer(header, func(in *ufs.Inode) error {
		attrs, err := b.view.attributes(b.ctx, in)
		if header.Uid != 0 && header.Uid != uint32(os.Geteuid()) { // UFS hides system attributes from other users.
			attrs = slices.DeleteFunc(attrs, func(a ufs.ExtAttr) bool { return a.Namespace != ufs.NamespaceUser })
		}
		data, err := pick(attrs, err)
		if err != nil {
			return err
		}
		if size = uint32(len(data)); copy(dest, data) < len(data) {
			return errno(fuse.ERANGE)
		}
		return nil
	})
	return size, status
}

func (b *bridge) GetXAttr(_ <-chan struct{}, header *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	return b.answerXAttr(header, dest, func(attrs []ufs.ExtAttr, err error) ([]byte, error) {
		for _, a := range attrs {
			if a.HostName() == name {
				return a.Value, nil
			}
		}
		return nil, cmp.Or[error](err, errno(fuse.ENOATTR))
	})
}

func (b *bridge) ListXAttr(_ <-chan struct{}, header *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	return b.answerXAttr(header, dest, func(attrs []ufs.ExtAttr, err error) (names []byte, _ error) {
		for _, a := range attrs {
			names = append(append(names, a.HostName()...), 0)
		}
		return names, err
	})
}

func (b *bridge) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const unit = 512
	bytes, inodes := b.view.usage()
	*out = fuse.StatfsOut{Bsize: unit, Frsize: unit, NameLen: ufs.MaxNameLength, Blocks: uint64(bytes / unit), Files: uint64(inodes)}
	return fuse.OK
}
