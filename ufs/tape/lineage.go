package tape

import (
	"cmp"
	"time"

	"github.com/warmdump/warmdump/ufs"
)

// ID names one archive. Zero stands for none.
type ID uint64

// Moment is a time in microseconds since 1970. Zero stands for none.
type Moment int64

// Second is the length of a second.
const Second Moment = 1e6

// MomentOf converts a time. The zero time becomes zero.
func MomentOf(t time.Time) Moment {
	if t.IsZero() {
		return 0
	}
	return Moment(t.UnixMicro())
}

// InodeMoment converts a time of an inode.
func InodeMoment(t ufs.Time) Moment { return Moment(t.Sec)*Second + Moment(t.Nsec/1000) }

// Time converts m. Zero becomes the zero time.
func (m Moment) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(m))
}

// Origin says which run of dump made an archive, and where that run stands
// among the others of its volume.
type Origin struct {
	ID ID
	// Made is what the host's clock showed.
	Made Moment
	// Rank equals Made, unless the clock has been set back behind an earlier dump.
	// It is then above that dump's, and stays there until the clock has caught up.
	Rank Moment
}

// Compare orders the dumps of one volume from old to new.
func (o Origin) Compare(other Origin) int {
	return cmp.Or(cmp.Compare(o.Rank, other.Rank), cmp.Compare(o.Made, other.Made))
}

// Lineage links an archive into its chain. The dump date cannot do that: it is a
// threshold for changes, which idle nights repeat and a rollback sets back.
//
// It is zero in the archives of the stock dumps, of dump -r, and of the first
// release of warmdump.
type Lineage struct {
	Origin
	// BaseID is the archive that this one builds on. It is zero in a full dump,
	// and where nothing but the base's date was known.
	BaseID ID
	// BaseMade is when that archive was made, in seconds, modulo 2^32. It is zero
	// after dump -T, whose date need not be that of any archive.
	BaseMade uint32
	// Follows is when the volume's previous dump was made. It is zero with --date,
	// whose archives must not depend on that.
	Follows Moment
	// NewestChange is the latest ctime on the volume.
	NewestChange Moment
	// NewestUnchanged is the latest ctime of the inodes that an incremental leaves
	// to its base. After dump -T, any dump that saw that change will do for a base.
	NewestUnchanged Moment
	Inherited       Inherited
}

func (r fields) lineage() Lineage {
	return Lineage{
		Origin: Origin{
			ID: ID(r.u64(atID)), Made: Moment(r.u64(atMade)), Rank: Moment(r.u64(atRank)),
		},
		BaseID:          ID(r.u64(atBaseID)),
		BaseMade:        r.u32(atBaseMade),
		Follows:         Moment(r.u64(atFollows)),
		NewestChange:    Moment(r.u64(atNewestChange)),
		NewestUnchanged: Moment(r.u64(atNewestUnchanged)),
		Inherited:       Inherited{r.u64(atSkipped), r.u32(atInheritedSum)},
	}
}

func (r fields) putLineage(l *Lineage) {
	r.put64(atID, uint64(l.ID))
	r.put64(atMade, uint64(l.Made))
	r.put64(atRank, uint64(l.Rank))
	r.put64(atFollows, uint64(l.Follows))
	r.put32(atBaseMade, l.BaseMade)
	r.put64(atBaseID, uint64(l.BaseID))
	r.put64(atNewestChange, uint64(l.NewestChange))
	r.put64(atNewestUnchanged, uint64(l.NewestUnchanged))
	r.put64(atSkipped, l.Inherited.Skipped)
	r.put32(atInheritedSum, l.Inherited.Sum)
}
