package dump

import (
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// dumpDate gives a copy or a snapshot the date at which it was taken, not that of the dump.
// Otherwise the changes that were made in between would be in neither this dump nor the next.
func dumpDate(t *locate.Target, newestChange ufs.Time, base, now time.Time) time.Time {
	if !t.Taken.IsZero() {
		return time.Unix(t.Taken.Unix(), 0)
	}
	date := min(now.Unix(), t.Super.LastWrite.Unix(), newestChange.Sec)
	if !t.Super.Clean {
		date -= int64(fresh.SettleTime / time.Second)
	}
	return time.Unix(max(date, base.Unix(), 1), 0)
}

// lineage describes the planned archive. Its ID is a hash rather than a random number,
// so that the same volume and date give the same bytes.
func (p *Plan) lineage(s *selection) tape.Lineage {
	o := &p.options
	made := tape.MomentOf(o.Now)
	l := tape.Lineage{
		Origin:       tape.Origin{Made: made, Rank: made},
		NewestChange: tape.InodeMoment(p.volume.NewestChange),
		Inherited:    p.inherited(s),
	}
	if !p.Base.IsZero() {
		l.BaseID, l.BaseMade = o.BaseOrigin.ID, uint32(o.BaseOrigin.Made/tape.Second)
		l.NewestUnchanged = tape.InodeMoment(s.newestUnchanged)
	}
	facts := fmt.Sprintln(made, p.Date.Unix(), p.Base.Unix(), l.BaseID, o.Level, o.Host, p.target.Name, p.volume.Super.ID,
		s.fingerprint, xxh3.Hash(p.dumped))
	l.ID = tape.ID(max(xxh3.HashString(facts), 1))
	return l
}

// inherited sums up the inodes that the archive leaves to older ones.
func (p *Plan) inherited(s *selection) tape.Inherited {
	inherited, sums, rank := s.inherited, s.unchangedFiles, 0
	for dir := range p.volume.Dirs.All() {
		if !p.dumped.Has(dir) {
			sums[dir%tape.InodeClasses] += s.dirFingerprints.At(rank)
		}
		rank++
	}
	for ino := range p.faults.lost.All() {
		inherited.Skip(ino)
	}
	for class, sum := range sums {
		if inherited.Covers(ufs.Ino(class)) {
			inherited.Sum += sum
		}
	}
	return inherited
}
