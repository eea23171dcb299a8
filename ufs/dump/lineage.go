package dump

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// lineage describes the planned archive. Its ID is a hash and no random number,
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
