package dump

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
	"github.com/warmdump/warmdump/ufs/tape"
)

// selection is the result of pass I, which finds the inodes that have changed since the base.
type selection struct {
	super        *ufs.Superblock
	full, honour bool
	since        int64
	// base is the base's census. If it has none, latest may be the census of another dump.
	base, latest *baseCensus
	// fault says why the base does not fit the volume.
	fault string

	changed, noDump ufs.Bitmap
	// reused has the inodes whose number may have belonged to another file at the base.
	reused ufs.Bitmap
	// suspectInV1 has the files that a base of version 1 left out. That release could
	// keep a deleted file's copy under such an inode number.
	suspectInV1 ufs.Bitmap
	// baseParents has the base's directories whose inode numbers are still in use, each with its parent then.
	baseParents []dirAndParent
	// records is the archive size of the changed files, not counting directories.
	records int64
	census  *census
	// fingerprint is a hash of all marks.
	fingerprint uint64
	// newestUnchanged is the latest ctime of the inodes that have not changed.
	newestUnchanged ufs.Time
	// These make up the archive's tape.Inherited, once pass II has said which
	// directories are dumped and what nodump covers.
	inherited       tape.Inherited
	unchangedFiles  [tape.InodeClasses]uint32
	dirFingerprints ufs.Column[uint32]
}

func newSelection(super *ufs.Superblock, o Options) *selection {
	set := func() ufs.Bitmap { return ufs.NewBitmap(super.Inodes()) }
	s := &selection{
		super: super, full: o.Base.IsZero(), honour: o.Level >= o.HonourNoDump, since: o.Base.Unix(),
		changed: set(), noDump: set(), reused: set(), suspectInV1: set(), census: &census{unsaved: set()},
	}
	if s.full {
		return s
	}
	if s.base = s.open(o.Census, o.Base); s.base == nil && s.fault == "" {
		s.latest = s.open(o.LatestCensus, o.LatestDate)
	}
	return s
}

// open reads a census, if there is one, and checks that it fits the superblock.
func (s *selection) open(path string, date time.Time) *baseCensus {
	var c *baseCensus
	data, err := os.ReadFile(path)
	if err == nil {
		c, err = parseCensus(data)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		s.fault = err.Error()
		return nil
	case c.id != s.super.ID:
		s.fault = "it was of another volume"
	case c.lastWrite > s.super.LastWrite.Unix():
		s.fault = "the volume has been rolled back since"
	}
	c.date = date.Unix()
	return c
}

func (s *selection) visit(in *ufs.Inode) (wanted bool) {
	m := markOf(&in.Attr)
	s.census.marks.Append(m)
	s.fingerprint = xxh3.HashSeed(m[:], s.fingerprint+uint64(in.Ino))
	changed := s.full || changedSince(in, s.since)
	if s.base != nil {
		changed = s.againstCensus(in, m) || changed
	} else if changed && !s.full {
		s.reused.Set(in.Ino) // A date cannot tell a new file from a changed one.
	}
	if s.latest != nil {
		s.compare(s.latest, in, m)
	}
	if s.honour && in.Flags&ufs.FlagNoDump != 0 {
		s.noDump.Set(in.Ino)
	}
	if changed {
		s.changed.Set(in.Ino)
		if in.Mode.Type() != ufs.TypeDir {
			s.records += records(s.super, in)
		}
	}
	s.noteForLineage(in, changed)
	return changed
}

func changedSince(in *ufs.Inode, date int64) bool {
	return in.Mtime.Sec >= date || in.Ctime.Sec >= date
}

// againstCensus reports whether the inode must be dumped, whatever its dates say.
func (s *selection) againstCensus(in *ufs.Inode, m mark) bool {
	listed, same := s.compare(s.base, in, m)
	// After a rollback even a generation number can come again, so the birth time counts too.
	if listed && !same && (!in.Identity().Unique() || !m.sameIdentity(s.base.mark, s.base.markBytes) || in.Birth.Sec > s.since) {
		s.reused.Set(in.Ino)
	}
	if listed && s.base.unsaved && s.base.markBytes < markBytes && in.Mode.Type() != ufs.TypeDir {
		s.suspectInV1.Set(in.Ino)
	}
	if listed && s.base.parent != 0 {
		s.baseParents = append(s.baseParents, dirAndParent{in.Ino, s.base.parent})
	}
	return !same || s.base.unsaved
}

// compare looks an inode up in a census. If it has changed, but its dates are older
// than the census, then the volume is not a later state of the one that was dumped.
func (s *selection) compare(c *baseCensus, in *ufs.Inode, m mark) (listed, same bool) {
	listed = c.seek(in.Ino)
	switch same = listed && m.sameState(c.mark, c.markBytes); {
	case same || changedSince(in, c.date):
	case c.live && in.Ctime.Sec >= c.date-int64(fresh.SettleTime/time.Second):
		// The inode had not reached the disk when the census was taken.
	case listed && c.mark == mark{}:
		// The inode could not be read then. If it is a directory, the stock restore has skipped everything below it.
		if in.Mode.Type() == ufs.TypeDir {
			s.fault = cmp.Or(s.fault, "it lacks a directory that can be read again")
		}
	default:
		s.fault = cmp.Or(s.fault, "the volume has been rolled back or replaced since")
	}
	return listed, same
}

func (s *selection) noteForLineage(in *ufs.Inode, changed bool) {
	if in.Mode.Type() == ufs.TypeDir {
		s.dirFingerprints.Append(tape.Fingerprint(&in.Attr))
	} else if !changed {
		s.unchangedFiles[in.Ino%tape.InodeClasses] += tape.Fingerprint(&in.Attr)
	}
	if changed {
		return
	}
	if in.Ctime.Compare(s.newestUnchanged) > 0 {
		s.newestUnchanged = in.Ctime
	}
	// Other dumps leave out the kernel's own files, and those that are open but deleted.
	if in.Links == 0 || s.super.KernelWritten(in) {
		s.inherited.Skip(in.Ino)
	}
}
