package restore

import (
	"cmp"
	"slices"

	"github.com/warmdump/warmdump/ufs/tape"
)

// This file decides which archive is the newest, and what each builds on. An
// archive with a lineage says both itself. The others go by their dates.

// clockSlack is how far apart two right clocks can seem, with a wrong time zone on one.
const clockSlack = 24 * 60 * 60 * tape.Second

func (a *archive) hasLineage() bool { return a.ID != 0 }

func (a *archive) isFull() bool { return a.Base.IsZero() }

func (a *archive) isStock() bool { return a.volumes[0].Marks&tape.MarkSealed == 0 }

// made is the best that is known of what the clock showed when the archive was made.
func (a *archive) made() tape.Moment { return cmp.Or(a.Made, tape.MomentOf(a.Date)) }

// hasGivenTime reports whether made is the dump's date, as --date makes it.
func (a *archive) hasGivenTime() bool { return int64(a.made()/tape.Second) == a.Date.Unix() }

// sortArchives puts the newest first, and so each before any that it can build on.
func sortArchives(all []*archive) {
	for _, a := range all {
		a.order = tape.Origin{Made: a.made(), Rank: cmp.Or(a.Rank, a.made())}
	}
	byAge := func(a, b *archive) int {
		return cmp.Or(b.order.Compare(a.order), cmp.Compare(b.tieClass(), a.tieClass()),
			b.Base.Compare(a.Base), cmp.Compare(b.Rank, a.Rank), cmp.Compare(b.Level, a.Level))
	}
	slices.SortStableFunc(all, byAge)
	// A stock dump knows nothing of ranks, so it takes that of a base that was made before it.
	for _, a := range slices.Backward(all) {
		if !a.isStock() || a.isFull() {
			continue
		}
		for _, b := range slices.Backward(all) {
			if b != a && b.Date.Equal(a.Base) && b.Level < a.Level && b.made()/tape.Second <= a.made()/tape.Second {
				a.order = tape.Origin{Made: max(a.order.Made, b.order.Made), Rank: max(a.order.Rank, b.order.Rank)}
				break
			}
		}
	}
	slices.SortStableFunc(all, byAge)
}

// tieClass orders archives of one rank. A dump of an idle volume has the date of
// the one before it, so a full dump wins over an incremental that has only a date
// to show, unless that may have been built on it.
func (a *archive) tieClass() int {
	switch {
	case a.isFull():
		return 1
	case a.hasLineage() || a.Base.Equal(a.Date) || a.order.Made != a.made():
		return 2
	}
	return 0
}

// newestChain returns the chain that leads to the newest archive, newest first.
func newestChain(all []*archive) (chain []*archive) {
	i := slices.IndexFunc(all, func(a *archive) bool { return !a.setAside })
	for ; i >= 0; i = baseOf(chain[len(chain)-1], all) {
		chain, all = append(chain, all[i]), all[i+1:]
	}
	return chain
}

// baseOf finds the archive that a builds on, or gives -1.
func baseOf(a *archive, older []*archive) int {
	if a.isFull() {
		return -1
	}
	if a.BaseID != 0 {
		if i := slices.IndexFunc(older, func(b *archive) bool { return b.ID == a.BaseID }); i >= 0 {
			return i
		}
		// A later full dump of the same state will do, such as a second copy for another site,
		// unless it has left out files that the base may hold.
		return slices.IndexFunc(older, func(b *archive) bool {
			return b.isFull() && !b.setAside && b.Date.Equal(a.Base) && b.hasLineage() && b.Inherited.Skipped == 0 &&
				int32(uint32(b.Made/tape.Second)-a.BaseMade) >= 0
		})
	}
	for _, fits := range []func(*archive) bool{
		func(b *archive) bool { return b.Date.Equal(a.Base) && b.Level < a.Level },
		func(b *archive) bool { return b.Date.Equal(a.Base) },
		func(b *archive) bool { return b.Base.Before(a.Base) && leavesNoGap(b, a) },
	} {
		if i := slices.IndexFunc(older, func(b *archive) bool { return !b.setAside && fits(b) }); i >= 0 {
			return i
		}
	}
	return -1
}

// leavesNoGap reports whether b has seen every change that a leaves to its base,
// though it does not have that date. Such chains come from dump -T.
func leavesNoGap(b, a *archive) bool {
	switch date, needed := tape.MomentOf(b.Date), a.NewestUnchanged; {
	case !a.hasLineage():
		return b.Date.After(a.Base)
	case b.NewestChange > a.NewestChange: // the volume has been rolled back since b
		return false
	case b.Date.After(a.Base):
		return true
	case a.BaseMade != 0: // there is such a dump, and it may hold files that nodump kept out of b
		return false
	case needed < date:
		return true
	case needed >= date+tape.Second || b.isStock():
		return false
	default:
		// The dump of a volume at rest is dated in the second of its last change.
		return !b.hasLineage() || needed <= b.NewestChange
	}
}

// sameDump reports whether the headers of two archives could be copies of each other's.
func sameDump(a, b *archive) bool {
	if a.hasLineage() || b.hasLineage() {
		return a.ID == b.ID
	}
	return a.Date.Equal(b.Date) && a.Base.Equal(b.Base) && (a.isFull() || a.Level == b.Level)
}

// mayBeNewer says why an archive outside the chain could be newer than the chain's
// top, though it is sorted after it. It gives "" if there is no such reading.
func (c *chain) mayBeNewer(other *archive, now tape.Moment) string {
	top, root := c.archives[0], c.archives[len(c.archives)-1]
	switch {
	case other.made() == 0:
		return "a dump made with -r or -R has no date"
	case top.hasLineage() && other.hasLineage() && top.order == other.order,
		top.hasLineage() && other.isStock() && top.Rank/tape.Second == other.made()/tape.Second:
		return "they were made at the same time"
	case top.order.Rank > now+clockSlack && cmp.Or(other.Rank, other.made()) <= now+clockSlack && !c.provenOlder(other, now):
		return "the clock was wrong for one of them, or is wrong now"
	case other.hasLineage() && other.hasGivenTime() && !top.hasGivenTime() &&
		other.NewestChange > top.NewestChange && other.Made > top.Follows && top.Rank == top.Made:
		return "one has a time from --date, and holds later changes"
	case other.hasLineage():
		return ""
	// The dump date of a volume at rest is that of its last change, which a rollback sets back.
	case top.hasLineage() && other.Base.Equal(top.Date) && other.Date.After(top.Date) && top.Follows < other.made(),
		!top.hasLineage() && !other.isStock() && other.isFull() && other.Level > 0 && !other.Date.Before(root.Date):
		return "the volume may have been rolled back between them"
	}
	return ""
}

// provenOlder compares an archive with those whose ranks are in the future, by
// such of their times as can be believed.
func (c *chain) provenOlder(other *archive, now tape.Moment) bool {
	believable := func(m tape.Moment) bool { return m != 0 && m <= now+clockSlack }
	after := func(m tape.Moment) bool { return believable(m) && other.made() <= m }
	for _, a := range slices.Concat(c.archives, c.unused) {
		if a != other && (!believable(a.order.Rank) || slices.Contains(c.archives, a)) && (after(a.made()) || after(a.Follows)) {
			return true
		}
	}
	top := c.archives[0]
	return !believable(top.made()) && believable(top.NewestChange) && cmp.Or(other.NewestChange, other.made()) <= top.NewestChange
}
