package restore

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// outputFile is a file being restored, of any type but directory.
type outputFile struct {
	*tape.File
	links []link // links are the names that are still to be made.

	dir       *handle // dir holds the file's first name, at. It is nil until the file exists.
	at        treePath
	file      *os.File // file is nil unless this is a regular file.
	writtenTo int64
	target    linkTarget
	err       error
}

// linkTarget collects the contents of a symlink.
type linkTarget []byte

func (t *linkTarget) add(data []byte) {
	if len(*t)+len(data) <= ufs.MaxLinkSize {
		*t = append(*t, data...)
	}
}

func (t linkTarget) check(size int64) error {
	if int64(len(t)) != size || size == 0 || bytes.IndexByte(t, 0) >= 0 {
		return errors.New("the symlink's target is empty, damaged or too long")
	}
	return nil
}

func (x *extractor) write(out *outputFile, offset int64, data []byte) {
	if out.Mode.Type() == ufs.TypeSymlink {
		out.target.add(data)
	} else if x.makeFirst(out) && out.err == nil {
		_, out.err = out.file.WriteAt(data, offset)
		out.writtenTo = offset + int64(len(data))
	}
}

// makeFirst makes the file, unless it exists, under the first of its names that can be made. It reports success.
func (x *extractor) makeFirst(out *outputFile) bool {
	for out.dir == nil && len(out.links) > 0 {
		out.at, out.links = out.links[0].path(), out.links[1:]
		out.dir = x.makeName(out, out.at, out.makeIn)
	}
	return out.dir != nil
}

// makeName is create for a name of out. A special file that the host refuses is only noted, because it holds no data
// and only root may make most kinds.
func (x *extractor) makeName(out *outputFile, at treePath, try func(*handle, string) error) *handle {
	return x.create(at, func(at treePath, err error) {
		if t := out.Mode.Type(); t != ufs.TypeFile && t != ufs.TypeSymlink &&
			(errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)) {
			x.groupNote("special files not made ("+tape.WithoutPath(err).Error()+")", at)
		} else {
			x.fail(at, err)
		}
	}, try)
}

func (out *outputFile) makeIn(in *handle, name string) (err error) {
	switch out.Mode.Type() {
	case ufs.TypeFile:
		// Setting attributes needs write permission. With O_NONBLOCK, package os makes four fewer system calls.
		out.file, err = in.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unix.O_NONBLOCK, fs.FileMode(out.Mode&0o777|0o200))
		return err
	case ufs.TypeSymlink:
		return in.Symlink(string(out.target), name)
	case ufs.TypeWhiteout:
		return errors.ErrUnsupported
	}
	dir, err := in.fd()
	if err != nil {
		return err
	}
	return makeNode(dir, name, out.File)
}

// finishFile is called after all of a file's data is written. It reports whether the file was restored.
func (x *extractor) finishFile(out *outputFile) bool {
	if out.Deleted {
		// The file was deleted while the dump ran, so whatever has been written of it is removed.
		if out.dir != nil {
			x.fail(out.at, errors.Join(out.file.Close(), out.dir.Remove(out.at.name)))
			x.handles.put(out.dir)
		}
		return false
	}
	if out.Mode.Type() == ufs.TypeSymlink {
		if err := out.target.check(out.Size); err != nil {
			x.fail(out.links[0].path(), err)
			return false
		}
	}
	if !x.makeFirst(out) {
		return false
	}
	defer x.handles.put(out.dir)
	fd := noDescriptor
	if out.file != nil {
		// A trailing hole needs a truncate. A file whose end is lost stays short, so that it does not look complete.
		if out.err == nil && out.writtenTo != out.Length && !errors.Is(out.Loss, tape.ErrIncomplete) {
			out.err = out.file.Truncate(out.Length)
		}
		fd = int(out.file.Fd())
	}
	if dir, err := out.dir.fd(); err != nil {
		out.err = err
	} else {
		x.setMetadataAndLinks(out, dir, fd)
	}
	if out.file != nil {
		out.err = cmp.Or(out.err, out.file.Close())
	}
	x.fail(out.at, out.err)
	return out.err == nil
}

// setMetadataAndLinks gives a file its metadata and its other names. Flags come last, as they may forbid the rest.
func (x *extractor) setMetadataAndLinks(out *outputFile, dir, fd int) {
	if fd != noDescriptor {
		x.setOwnerAndMode(fd, out.File, out.at)
	} else {
		x.setNodeOwnerAndMode(out.dir, out.File, out.at)
	}
	x.setTimes(dir, out.at.name, out.File, out.at)
	for _, l := range out.links {
		in := x.makeName(out, l.path(), func(in *handle, name string) error {
			other, err := in.fd()
			if err != nil {
				return err
			}
			return unix.Linkat(dir, out.at.name, other, name, 0)
		})
		if in != nil {
			x.handles.put(in)
		}
	}
	x.setFlags(fd, out.File, out.at)
}
