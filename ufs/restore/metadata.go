package restore

import (
	"errors"
	"io/fs"
	"math"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// noDescriptor stands for a symlink or a node, which is never opened.
const noDescriptor = -1

const setID = unix.S_ISUID | unix.S_ISGID

// unset sums up metadata that the host would not take.
func (x *extractor) unset(what string, at place, err error) {
	if err != nil {
		x.tallyNote(what+" not set ("+cause(err).Error()+")", at)
	}
}

// setOwner returns the permissions that the file may then have.
func (x *extractor) setOwner(f *tape.File, at place, chown func(uid, gid int) error) ufs.Mode {
	var err error = syscall.EINVAL // to chown, -1 means "leave as it is"
	if f.UID != math.MaxUint32 && f.GID != math.MaxUint32 {
		err = chown(int(f.UID), int(f.GID))
	}
	if err == nil {
		return f.Mode.Perm()
	}
	x.unset("owner", at, err)
	if f.Mode&setID != 0 {
		x.tallyNote("set-ID bits dropped, as the owner is not set", at)
	}
	return f.Mode.Perm() &^ setID
}

// setOwnerAndMode sets attributes too: after the owner, whose change clears
// some, and before the mode, which may forbid them and which an ACL alters.
func (x *extractor) setOwnerAndMode(fd int, f *tape.File, at place) {
	// Looking is much cheaper than a change that is not needed.
	var now unix.Stat_t
	known := unix.Fstat(fd, &now) == nil
	perm := x.setOwner(f, at, func(uid, gid int) error {
		if known && now.Uid == f.UID && now.Gid == f.GID {
			return nil
		}
		return unix.Fchown(fd, uid, gid)
	})
	var refused error
	for _, a := range f.Attributes {
		if err := setAttribute(fd, a); err != nil {
			refused = err
		}
	}
	x.unset("extended attributes or ACLs", at, refused)
	if !known || ufs.Mode(now.Mode).Perm() != perm || perm&setID != 0 || len(f.Attributes) > 0 {
		x.unset("mode", at, unix.Fchmod(fd, uint32(perm)))
	}
}

func (x *extractor) setNodeOwnerAndMode(in *handle, f *tape.File, at place) {
	perm := x.setOwner(f, at, func(uid, gid int) error { return in.Lchown(at.name, uid, gid) })
	if len(f.Attributes) > 0 {
		x.unset("extended attributes or ACLs", at, errors.ErrUnsupported)
	}
	if f.Mode.Type() != ufs.TypeSymlink {
		x.unset("mode", at, in.Chmod(at.name, fileMode(perm)))
	}
}

func fileMode(perm ufs.Mode) fs.FileMode {
	mode := fs.FileMode(perm & 0o777)
	for i, bit := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if perm&(unix.S_ISVTX<<i) != 0 {
			mode |= bit
		}
	}
	return mode
}

func (x *extractor) setTimes(dir int, name string, f *tape.File, at place) {
	times := [...]unix.Timespec{timespec(f.Atime), timespec(f.Mtime)}
	x.unset("times", at, unix.UtimesNanoAt(dir, name, times[:], unix.AT_SYMLINK_NOFOLLOW))
}

func timespec(t ufs.Time) unix.Timespec {
	if t.Nsec < 0 || t.Nsec >= 1e9 { // some such values mean "now" or "leave"
		t.Nsec = 0
	}
	return unix.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)}
}

func (x *extractor) setFlags(fd int, f *tape.File, at place) {
	switch {
	case f.Flags == 0:
	case fd == noDescriptor:
		x.unset("file flags", at, errors.ErrUnsupported)
	default:
		x.unset("file flags", at, setFileFlags(fd, f.Flags))
	}
}
