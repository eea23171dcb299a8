package tape

import (
	"cmp"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
)

// ID identifies an archive. Zero means that there is no ID.
type ID uint64

// Moment is a time in microseconds since 1970. Zero means that the time is unknown.
type Moment int64

// Second is one second in the unit of Moment.
const Second Moment = 1e6

// MomentOf converts t to a Moment. The zero time becomes zero.
func MomentOf(t time.Time) Moment {
	if t.IsZero() {
		return 0
	}
	return Moment(t.UnixMicro())
}

// InodeMoment converts an inode's timestamp to a Moment.
func InodeMoment(t ufs.Time) Moment { return Moment(t.Sec)*Second + Moment(t.Nsec/1000) }

// Time converts m to a time. Zero becomes the zero time.
func (m Moment) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(m))
}

// Origin identifies the run of dump that made an archive, and orders it among the other dumps of its volume.
type Origin struct {
	ID ID
	// Made is the time of the run by the host's clock.
	Made Moment
	// Rank equals Made, unless the clock has been set back to before an earlier dump. Rank is then higher than that
	// dump's rank, and later dumps keep the value until the clock has caught up.
	Rank Moment
}

// Compare orders the dumps of one volume from old to new.
func (o Origin) Compare(other Origin) int {
	return cmp.Or(cmp.Compare(o.Rank, other.Rank), cmp.Compare(o.Made, other.Made))
}

// Lineage links an archive into its chain. The dump date cannot do that, because it is only a threshold for changes:
// dumps of an idle volume repeat it, and a rollback sets it back.
//
// Lineage is zero in the archives of the stock dumps, of dump -r, and of the first release of warmdump.
type Lineage struct {
	Origin
	// BaseID is the archive that this one builds on. It is zero in a full dump, or if only the base's date was known.
	BaseID ID
	// BaseMade is when the base was made, in seconds, modulo 2^32. It is zero after dump -T, whose date need not be the
	// date of any archive.
	BaseMade uint32
	// PreviousMade is when the volume's previous dump was made. It is zero with --date, because the bytes of such an archive
	// must not depend on other dumps.
	PreviousMade Moment
	// NewestChange is the latest ctime on the volume.
	NewestChange Moment
	// NewestUnchanged is the latest ctime of the inodes that an incremental leaves to its base. After dump -T, any dump
	// that includes that change can serve as the base.
	NewestUnchanged Moment
	Inherited       Inherited
}

func (r fields) lineage() Lineage {
	return Lineage{
		Origin:          Origin{ID: ID(r.u64(atID)), Made: Moment(r.u64(atMade)), Rank: Moment(r.u64(atRank))},
		BaseID:          ID(r.u64(atBaseID)),
		BaseMade:        r.u32(atBaseMade),
		PreviousMade:    Moment(r.u64(atPreviousMade)),
		NewestChange:    Moment(r.u64(atNewestChange)),
		NewestUnchanged: Moment(r.u64(atNewestUnchanged)),
		Inherited:       Inherited{r.u64(atSkipped), r.u32(atInheritedSum)},
	}
}

func (r fields) putLineage(l *Lineage) {
	r.put64(atID, uint64(l.ID))
	r.put64(atMade, uint64(l.Made))
	r.put64(atRank, uint64(l.Rank))
	r.put64(atPreviousMade, uint64(l.PreviousMade))
	r.put32(atBaseMade, l.BaseMade)
	r.put64(atBaseID, uint64(l.BaseID))
	r.put64(atNewestChange, uint64(l.NewestChange))
	r.put64(atNewestUnchanged, uint64(l.NewestUnchanged))
	r.put64(atSkipped, l.Inherited.Skipped)
	r.put32(atInheritedSum, l.Inherited.Sum)
}

// InodeClasses is how many classes Inherited sorts inodes into. An inode's class is its number modulo InodeClasses.
const InodeClasses = 64

// Inherited is a checksum of the inodes that an incremental leaves to older archives. After a rollback or a step of the
// clock, a base that was chosen by its date alone may hold other versions of those inodes. Restore detects that by
// computing the same sum.
type Inherited struct {
	// Skipped has a bit for each class that is left out of the sum. A class is left out if one of its inodes is under
	// nodump, belongs to the kernel or is unreadable, since the archives may hold any version of such an inode.
	Skipped uint64
	// Sum adds up the Fingerprint of each inherited inode in the other classes.
	Sum uint32
}

// Skip leaves an inode's class out of the sum.
func (i *Inherited) Skip(ino ufs.Ino) { i.Skipped |= 1 << (ino % InodeClasses) }

// Covers reports whether an inode's class is summed.
func (i *Inherited) Covers(ino ufs.Ino) bool { return i.Skipped>>(ino%InodeClasses)&1 == 0 }

// Fingerprint hashes the attributes that every implementation of dump archives in the same way.
func Fingerprint(a *ufs.Attr) uint32 {
	var facts [18]byte
	le.PutUint32(facts[0:], uint32(a.Ino))
	le.PutUint32(facts[4:], uint32(a.Mtime.Sec))
	le.PutUint16(facts[8:], uint16(a.Mode))
	if a.Mode.Type() == ufs.TypeFile {
		le.PutUint64(facts[10:], uint64(a.Size))
	}
	return uint32(xxh3.Hash(facts[:]))
}
