package restore

import (
	"cmp"
	"slices"

	"github.com/warmdump/warmdump/ufs/tape"
)

// This file chooses the archives that make up a chain, in three steps. docs/chains.md has the rules for users.
//
//  1. sortArchives orders the archives from the newest to the oldest.
//  2. newestChain starts at the newest, called the top, and follows baseOf until it reaches a full dump or a gap.
//  3. whyMayBeNewer asks of each archive left over whether the order could be wrong. If so, the restore is refused.
//
// An archive with a lineage (see tape.Lineage) states its own ID, its base's ID, when it was made, and its rank.
// Those of the stock dumps and of warmdump's first release have only two dates: Date, and Base, which is the Date of
// their base. Dates are weaker evidence, since an idle volume repeats them and a rollback sets them back.

// clockSlack is how far apart two correct clocks can seem if one has the wrong time zone.
const clockSlack = 24 * 60 * 60 * tape.Second

func (a *archive) hasLineage() bool { return a.ID != 0 }

func (a *archive) isFull() bool { return a.Base.IsZero() }

// isStock reports whether another program than warmdump wrote the archive.
func (a *archive) isStock() bool { return a.volumes[0].Marks&tape.MarkSealed == 0 }

// made returns when the archive was made, by its host's clock. The dump date stands in if that is not recorded.
func (a *archive) made() tape.Moment { return cmp.Or(a.Made, tape.MomentOf(a.Date)) }

// madeAtDumpDate reports whether the time made equals the dump date, as it does after dump --date.
func (a *archive) madeAtDumpDate() bool { return int64(a.made()/tape.Second) == a.Date.Unix() }

// sortArchives puts the newest archive first, so that each comes before any that it can build on.
func sortArchives(all []*archive) {
	for _, a := range all {
		a.sortKey = tape.Origin{Made: a.made(), Rank: cmp.Or(a.Rank, a.made())}
	}
	slices.SortStableFunc(all, newestFirst)
	// A stock incremental has no rank, and its base's rank may be higher than its date. So it is raised to its base's
	// key. The loop goes from old to new, so that the key passes along a series of stock incrementals.
	for _, a := range slices.Backward(all) {
		if !a.isStock() || a.isFull() {
			continue
		}
		for _, b := range slices.Backward(all) {
			if b != a && b.Date.Equal(a.Base) && b.Level < a.Level && b.made()/tape.Second <= a.made()/tape.Second {
				a.sortKey = tape.Origin{Made: max(a.sortKey.Made, b.sortKey.Made), Rank: max(a.sortKey.Rank, b.sortKey.Rank)}
				break
			}
		}
	}
	slices.SortStableFunc(all, newestFirst)
}

// newestFirst compares by rank and then by the time made. Its other terms break ties.
func newestFirst(a, b *archive) int {
	return cmp.Or(b.sortKey.Compare(a.sortKey), cmp.Compare(b.tiePriority(), a.tiePriority()),
		b.Base.Compare(a.Base), cmp.Compare(b.Rank, a.Rank), cmp.Compare(b.Level, a.Level))
}

// tiePriority orders archives with equal keys, and the highest counts as the newest. Such ties are common without a
// lineage, because a dump of an idle volume has the same date as the dump before it. A full dump wins over an
// incremental, unless the incremental may build on it: it has a lineage, names that date as its base, or has been
// raised to its base's key.
func (a *archive) tiePriority() int {
	switch {
	case a.isFull():
		return 1
	case a.hasLineage() || a.Base.Equal(a.Date) || a.sortKey.Made != a.made():
		return 2
	}
	return 0
}

// newestChain returns the newest of the sorted archives, then its base, and so on.
func newestChain(all []*archive) (chain []*archive) {
	i := slices.IndexFunc(all, func(a *archive) bool { return !a.ignored })
	for ; i >= 0; i = baseOf(chain[len(chain)-1], all) {
		chain, all = append(chain, all[i]), all[i+1:]
	}
	return chain
}

// baseOf returns the index in older of the archive that a builds on, or -1. It tries its rules in order, and takes
// the newest archive that meets a rule.
func baseOf(a *archive, older []*archive) int {
	if a.isFull() {
		return -1
	}
	find := func(rules ...func(b *archive) bool) int {
		for _, rule := range rules {
			if i := slices.IndexFunc(older, func(b *archive) bool { return !b.ignored && rule(b) }); i >= 0 {
				return i
			}
		}
		return -1
	}
	if a.BaseID != 0 {
		if i := slices.IndexFunc(older, func(b *archive) bool { return b.ID == a.BaseID }); i >= 0 {
			return i
		}
		return find(a.acceptsAsCopyOfBase)
	}
	return find(
		func(b *archive) bool { return b.Date.Equal(a.Base) && b.Level < a.Level },
		func(b *archive) bool { return b.Date.Equal(a.Base) },
		func(b *archive) bool { return b.Base.Before(a.Base) && a.followsWithoutGap(b) },
	)
}

// acceptsAsCopyOfBase reports whether b can replace a's base, which is missing. It must be a full dump of the same
// state, such as a second copy for another site, that was made no earlier and left out no file that the base may hold.
func (a *archive) acceptsAsCopyOfBase(b *archive) bool {
	secondsAfterBase := int32(uint32(b.Made/tape.Second) - a.BaseMade) // BaseMade wraps around at 2^32.
	return b.isFull() && b.hasLineage() && b.Date.Equal(a.Base) && secondsAfterBase >= 0 && b.Inherited.Skipped == 0
}

// followsWithoutGap reports whether b has seen every change that a leaves to its base, although b does not have the
// date that a names. Such chains come from dump -T, which takes any date.
func (a *archive) followsWithoutGap(b *archive) bool {
	dateOfB, lastNeeded := tape.MomentOf(b.Date), a.NewestUnchanged
	switch {
	case !a.hasLineage():
		return b.Date.After(a.Base)
	case b.NewestChange > a.NewestChange:
		return false // The volume has been rolled back since b.
	case b.Date.After(a.Base):
		return true // The two dumps overlap.
	case a.BaseMade != 0:
		return false // The date is that of a recorded dump, which may hold files that nodump kept out of b.
	case lastNeeded < dateOfB:
		return true // No file that a inherits has changed since b.
	case lastNeeded >= dateOfB+tape.Second || b.isStock():
		return false
	default:
		// The change was in the second of b's date. That is usual, as warmdump dates a volume at rest by its last change.
		return !b.hasLineage() || lastNeeded <= b.NewestChange
	}
}

// sameDump reports whether, judging by their headers, two archives could be copies of one dump.
func sameDump(a, b *archive) bool {
	if a.hasLineage() || b.hasLineage() {
		return a.ID == b.ID
	}
	return a.Date.Equal(b.Date) && a.Base.Equal(b.Base) && (a.isFull() || a.Level == b.Level)
}

// whyMayBeNewer returns the reason why an archive outside the chain could be newer than the top, although it is
// sorted after it. It returns "" if the order is certain.
func (c *chain) whyMayBeNewer(other *archive, now tape.Moment) string {
	const rolledBack = "the volume may have been rolled back between them"
	top, future := c.top(), now+clockSlack
	switch {
	case other.made() == 0:
		return "a dump made with -r or -R has no date"
	case top.hasLineage() && other.hasLineage() && top.sortKey == other.sortKey,
		top.hasLineage() && other.isStock() && top.Rank/tape.Second == other.made()/tape.Second:
		return "they were made at the same time"
	case top.sortKey.Rank > future && cmp.Or(other.Rank, other.made()) <= future && !c.provenOlder(other, future):
		return "the clock was wrong for one of them, or is wrong now"
	case other.hasLineage() && other.madeAtDumpDate() && !top.madeAtDumpDate() &&
		other.NewestChange > top.NewestChange && other.Made > top.PreviousMade && top.Rank == top.Made:
		// The two times come from different clocks, and the top does not show that dumpdates knew of other.
		return "one has a time from --date, and holds later changes"
	case other.hasLineage():
		return ""
	case top.hasLineage() && other.Base.Equal(top.Date) && other.Date.After(top.Date) && top.PreviousMade < other.made():
		// Either other builds on the top, or the volume was rolled back to other's base before the top was made.
		return rolledBack
	case !top.hasLineage() && !other.isStock() && other.isFull() && other.Level > 0 && !other.Date.Before(c.oldest().Date):
		// A full dump above level 0 is what warmdump makes after a rollback, which also sets the dump date back.
		return rolledBack
	}
	return ""
}

// provenOlder reports whether other is older than a top whose rank lies in the future. It uses only times that do
// not lie in the future themselves.
func (c *chain) provenOlder(other *archive, future tape.Moment) bool {
	plausible := func(m tape.Moment) bool { return m != 0 && m <= future }
	notBeforeOther := func(m tape.Moment) bool { return plausible(m) && m >= other.made() }
	// One proof is an archive of the chain, or one ranked in the future too, that was made no earlier than other or
	// follows a dump that was.
	for _, a := range slices.Concat(c.archives, c.unused) {
		onTopsSide := !plausible(a.sortKey.Rank) || slices.Contains(c.archives, a)
		if a != other && onTopsSide && (notBeforeOther(a.made()) || notBeforeOther(a.PreviousMade)) {
			return true
		}
	}
	// If the host's clock was ahead, the volume's own times may still be right.
	top := c.top()
	return !plausible(top.made()) && plausible(top.NewestChange) && cmp.Or(other.NewestChange, other.made()) <= top.NewestChange
}
