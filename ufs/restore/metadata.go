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

// noDescriptor takes the place of the descriptor of a symlink or special file, which is never opened.
const noDescriptor = -1

const setID = unix.S_ISUID | unix.S_ISGID

// noteNotSet notes metadata that the host refused to set, if err is not nil. That does not fail the restore.
func (x *extractor) noteNotSet(what string, at treePath, err error) {
	if err != nil {
		x.groupNote(what+" not set ("+tape.WithoutPath(err).Error()+")", at)
	}
}

// setOwner calls chown, and returns the permissions to set. They lack the set-ID bits if the owner could not be set.
func (x *extractor) setOwner(f *tape.File, at treePath, chown func(uid, gid int) error) ufs.Mode {
	var err error = syscall.EINVAL // chown would take an ID of -1 to mean "do not change".
	if f.UID != math.MaxUint32 && f.GID != math.MaxUint32 {
		err = chown(int(f.UID), int(f.GID))
	}
	if err == nil {
		return f.Mode.Perm()
	}
	x.noteNotSet("owner", at, err)
	if f.Mode&setID != 0 {
		x.groupNote("set-ID bits dropped, as the owner is not set", at)
	}
	return f.Mode.Perm() &^ setID
}

// setOwnerAndMode also sets the extended attributes. They follow the owner, because a chown clears some of them, and
// precede the mode, because the mode may forbid setting them and because an ACL changes the mode.
func (x *extractor) setOwnerAndMode(fd int, f *tape.File, at treePath) {
	// An fstat is much cheaper than a needless chown or chmod.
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
	x.noteNotSet("extended attributes or ACLs", at, refused)
	if !known || ufs.Mode(now.Mode).Perm() != perm || perm&setID != 0 || len(f.Attributes) > 0 {
		x.noteNotSet("mode", at, unix.Fchmod(fd, uint32(perm)))
	}
}

func (x *extractor) setNodeOwnerAndMode(in *handle, f *tape.File, at treePath) {
	perm := x.setOwner(f, at, func(uid, gid int) error { return in.Lchown(at.name, uid, gid) })
	if len(f.Attributes) > 0 {
		x.noteNotSet("extended attributes or ACLs", at, errors.ErrUnsupported)
	}
	if f.Mode.Type() != ufs.TypeSymlink {
		x.noteNotSet("mode", at, in.Chmod(at.name, fileMode(perm)))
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

func (x *extractor) setTimes(dir int, name string, f *tape.File, at treePath) {
	times := [...]unix.Timespec{timespec(f.Atime), timespec(f.Mtime)}
	x.noteNotSet("times", at, unix.UtimesNanoAt(dir, name, times[:], unix.AT_SYMLINK_NOFOLLOW))
}

func timespec(t ufs.Time) unix.Timespec {
	if t.Nsec < 0 || t.Nsec >= 1e9 { // utimensat takes some such values to mean "now" or "do not change".
		t.Nsec = 0
	}
	return unix.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)}
}

func (x *extractor) setFlags(fd int, f *tape.File, at treePath) {
	switch {
	case f.Flags == 0:
	case fd == noDescriptor:
		x.noteNotSet("file flags", at, errors.ErrUnsupported)
	default:
		x.noteNotSet("file flags", at, setFileFlags(fd, f.Flags))
	}
}
