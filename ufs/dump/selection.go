package dump

import (
	"cmp"
	"errors"
	"io/fs"
	"time"

	"github.com/zeebo/xxh3"

	"warmdump/ufs"
	"warmdump/ufs/tape"
	"warmdump/ufs/volume"
)

// selection is pass I: which inodes have changed since the base.
type selection struct {
	super        *ufs.Superblock
	full, honour bool
	since        int64
	// base is nil if there is no census to hold the volume against.
	base *baseCensus
	// fault says why the base does not fit the volume.
	fault string

	changed, noDump ufs.Bitmap
	// reused has the inodes whose number may have belonged to another file at the base.
	reused ufs.Bitmap
	// homes has the base's directories whose numbers are still in use.
	homes []home
	// records is the size of the changed inodes other than directories.
	records int64
	census  *census
	// fingerprint is a hash of all marks.
	fingerprint uint64
	// newestUnchanged is the latest ctime of the inodes that have not changed.
	newestUnchanged ufs.Time
}

func newSelection(super *ufs.Superblock, o Options) *selection {
	set := func() ufs.Bitmap { return ufs.NewBitmap(super.Inodes()) }
	s := &selection{
		super: super, full: o.Base.IsZero(), honour: o.Level >= o.HonourNoDump, since: o.Base.Unix(),
		changed: set(), noDump: set(), reused: set(), census: &census{unsaved: set()},
	}
	if s.full || o.Census == "" {
		return s
	}
	var err error
	switch s.base, err = readCensus(o.Census); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		s.fault = err.Error()
	case s.base.id != super.ID:
		s.fault = "it was of another volume"
	case s.base.lastWrite > super.LastWrite.Unix():
		s.fault = "the volume has been rolled back since"
	}
	return s
}

func (s *selection) visit(in *ufs.Inode) (wanted bool) {
	m := markOf(&in.Attr)
	s.census.marks.Append(m)
	s.fingerprint = xxh3.HashSeed(m[:], s.fingerprint+uint64(in.Ino))
	changed := s.full || in.Mtime.Sec >= s.since || in.Ctime.Sec >= s.since
	if s.base != nil {
		changed = s.againstCensus(in, m, changed)
	} else if changed && !s.full {
		s.reused.Set(in.Ino) // a date cannot tell a new file from a changed one
	}
	if s.honour && in.Flags&ufs.FlagNoDump != 0 {
		s.noDump.Set(in.Ino)
	}
	if changed {
		s.changed.Set(in.Ino)
		if in.Mode.Type() != ufs.TypeDir {
			s.records += records(s.super, in)
		}
	} else if in.Ctime.Compare(s.newestUnchanged) > 0 {
		s.newestUnchanged = in.Ctime
	}
	return changed
}

// againstCensus reports whether the inode must be dumped, given what its dates say.
func (s *selection) againstCensus(in *ufs.Inode, m mark, byDate bool) bool {
	listed := s.base.seek(in.Ino)
	same := listed && m.sameState(s.base.mark, s.base.markBytes)
	if listed && !same && (!in.Identity().Unique() || !m.sameIdentity(s.base.mark, s.base.markBytes)) {
		s.reused.Set(in.Ino)
	}
	if listed && s.base.parent != 0 {
		s.homes = append(s.homes, home{in.Ino, s.base.parent})
	}
	switch {
	case byDate:
	case same:
		return s.base.unsaved
	case s.base.live && in.Ctime.Sec >= s.since-int64(volume.SettleTime/time.Second):
		// It had not reached the disk when the base was taken.
	default:
		s.fault = cmp.Or(s.fault, "the volume has been rolled back or replaced since")
	}
	return true
}

func records(super *ufs.Superblock, in *ufs.Inode) int64 {
	if in.Flags&ufs.FlagSnapshot != 0 {
		return 1
	}
	return tape.FileRecords(&in.Attr, dataBytes(super, in))
}
