package restore

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// maxTarget is the longest symlink of any host.
const maxTarget = 4096

// output is a file being restored, of any type but directory.
type output struct {
	*tape.File
	links []link // the names still to be made

	in   *handle // holds its first name, once it exists
	at   place
	file *os.File // of a regular file
	end  int64    // of what was written
	link linkTarget
	err  error
}

// linkTarget collects the contents of a symlink.
type linkTarget []byte

func (t *linkTarget) add(data []byte) {
	if len(*t)+len(data) <= maxTarget {
		*t = append(*t, data...)
	}
}

func (t linkTarget) check(size int64) error {
	if int64(len(t)) != size || size == 0 || bytes.IndexByte(t, 0) >= 0 {
		return errors.New("the symlink's target is empty, damaged or too long")
	}
	return nil
}

func (x *extractor) write(out *output, offset int64, data []byte) {
	if out.Mode.Type() == ufs.TypeSymlink {
		out.link.add(data)
	} else if x.makeFirst(out) && out.err == nil {
		_, out.err = out.file.WriteAt(data, offset)
		out.end = offset + int64(len(data))
	}
}

// makeFirst makes the file under the first name that allows it, and reports whether it exists.
func (x *extractor) makeFirst(out *output) bool {
	for out.in == nil && len(out.links) > 0 {
		out.at, out.links = out.links[0].place(), out.links[1:]
		out.in = x.makeName(out, out.at, out.makeIn)
	}
	return out.in != nil
}

// makeName returns the name's directory, or nil after a failure.
func (x *extractor) makeName(out *output, at place, makeIn func(*handle, string) error) *handle {
	if x.fate[at.dir] == failed {
		return nil
	}
	in, err := x.handles.get(at.dir)
	if err != nil {
		x.fail(at, err)
		return nil
	}
	if err = x.create(in, at.name, func() error { return makeIn(in, at.name) }); err == nil {
		return in
	}
	x.handles.put(in)
	// A node holds no data, and only root may make most of them.
	if t := out.Mode.Type(); t != ufs.TypeFile && t != ufs.TypeSymlink &&
		(errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)) {
		x.tallyNote("special files not made ("+cause(err).Error()+")", at)
	} else {
		x.fail(at, err)
	}
	return nil
}

func (out *output) makeIn(in *handle, name string) (err error) {
	switch out.Mode.Type() {
	case ufs.TypeFile:
		// Setting attributes needs write permission. O_NONBLOCK saves package os four system calls.
		out.file, err = in.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unix.O_NONBLOCK, fs.FileMode(out.Mode&0o777|0o200))
		return err
	case ufs.TypeSymlink:
		return in.Symlink(string(out.link), name)
	case ufs.TypeWhiteout:
		return errors.ErrUnsupported
	}
	dir, err := in.fd()
	if err != nil {
		return err
	}
	return makeNode(dir, name, out.File)
}

// finishFile reports whether the file was restored.
func (x *extractor) finishFile(out *output) bool {
	if out.Gone {
		x.discard(out)
		return false
	}
	if out.Mode.Type() == ufs.TypeSymlink {
		if err := out.link.check(out.Size); err != nil {
			x.fail(out.links[0].place(), err)
			return false
		}
	}
	if !x.makeFirst(out) {
		return false
	}
	defer x.handles.put(out.in)
	fd := noDescriptor
	if out.file != nil {
		// A file that lost its tail stays short, so that nobody takes it for whole.
		if out.err == nil && out.end != out.Length && !errors.Is(out.Loss, tape.ErrIncomplete) {
			out.err = out.file.Truncate(out.Length)
		}
		fd = int(out.file.Fd())
	}
	if dir, err := out.in.fd(); err != nil {
		out.err = err
	} else {
		x.describe(out, dir, fd)
	}
	if out.file != nil {
		if err := out.file.Close(); out.err == nil {
			out.err = err
		}
	}
	if out.err != nil {
		x.fail(out.at, out.err)
	}
	return out.err == nil
}

// discard removes what has been written of a file that proves to have been deleted during the dump.
func (x *extractor) discard(out *output) {
	if out.in == nil {
		return
	}
	defer x.handles.put(out.in)
	if err := errors.Join(out.file.Close(), out.in.Remove(out.at.name)); err != nil {
		x.fail(out.at, err)
	}
}

// describe gives a file its metadata and its other names. Flags come last, as they may forbid the rest.
func (x *extractor) describe(out *output, dir, fd int) {
	if fd != noDescriptor {
		x.setOwnerAndMode(fd, out.File, out.at)
	} else {
		x.setNodeOwnerAndMode(out.in, out.File, out.at)
	}
	x.setTimes(dir, out.at.name, out.File, out.at)
	for _, l := range out.links {
		in := x.makeName(out, l.place(), func(in *handle, name string) error {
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
