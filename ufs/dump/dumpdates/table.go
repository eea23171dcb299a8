package dumpdates

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warmdump/warmdump/ufs/tape"
)

// Entry is one recorded dump.
type Entry struct {
	Name   string
	Level  int
	Date   time.Time
	Census string // Census is the path of the dump's census, or empty if it has none.
	// Origin is zero if only the line is known.
	tape.Origin
	// InDoubt says that a later dump was killed while it replaced an older archive. That may have been the archive of
	// this dump, or of one that it builds on.
	InDoubt bool
}

// MadeAt returns when the dump was made. For a volume at rest, Date can be much earlier.
func (e Entry) MadeAt() time.Time { return cmp.Or(e.Made.Time(), e.Date) }

// origin returns the entry's Origin. If only the line is known, it derives one from the date.
func (e Entry) origin() tape.Origin {
	date := tape.MomentOf(e.Date)
	return cmp.Or(e.Origin, tape.Origin{Made: date, Rank: date})
}

// Run is a dump that has a note in the directory beside the file, whether or not it was recorded.
type Run struct {
	NameHash uint64
	Date     time.Time
	Census   string // Census is the path of the dump's census, or empty if it was not recorded.
	tape.Origin
}

// UnreadableLine is a line that could not be parsed. Updates leave it in the file.
type UnreadableLine struct {
	Line int
	Text string
}

// Table is what a file held when it was read.
type Table struct {
	Entries    []Entry
	Runs       []Run
	Unreadable []UnreadableLine
}

// Base returns the dump that an incremental builds on: the latest trustworthy dump of that name at a lower level, or
// nil. If it passes over a later dump that cannot be trusted, why gives the reason.
func (t Table) Base(name string, level int, now time.Time) (base *Entry, why string) {
	lower := slices.DeleteFunc(slices.Clone(t.Entries), func(e Entry) bool {
		return e.Name != name || e.Level >= level || e.Date.Unix() <= 0
	})
	slices.SortFunc(lower, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Level, b.Level), a.Date.Compare(b.Date)) })
	// Each level builds on those below it, so one that cannot be trusted ends the chain.
	for _, e := range lower {
		switch {
		case base != nil && !e.follows(*base):
		case e.Date.Unix() > now.Unix():
			return base, fmt.Sprintf("the last level %d dump is dated %s, which is in the future", e.Level, e.Date.Format(time.ANSIC))
		case e.InDoubt:
			return base, fmt.Sprintf("the archive of the last level %d dump may have been replaced by a dump that was killed", e.Level)
		default:
			base = &e
		}
	}
	return base, ""
}

// follows reports whether e was made after a dump of a lower level. The stock dump leaves outdated higher levels in the
// file, so its lines are compared by date. warmdump removes them, so two lines with a census are always in order.
func (e Entry) follows(lower Entry) bool {
	if e.Census == "" {
		return !e.Date.Before(lower.Date)
	}
	return lower.Census != "" || !e.MadeAt().Before(lower.Date)
}

// LatestCensus returns the latest dump of a name that has a census, even if the stock dump has since replaced its line. It
// returns the zero Run if there is none.
func (t Table) LatestCensus(name string) (latest Run) {
	for _, run := range t.Runs {
		if run.NameHash == hashName(name) && run.Census != "" && cmp.Or(run.Compare(latest.Origin), run.Date.Compare(latest.Date)) > 0 {
			latest = run
		}
	}
	return latest
}

// Latest returns the latest dump of each name, sorted by name.
func (t Table) Latest() []Entry {
	// Dumps of an idle volume can share a date, and then the higher level came later.
	sorted := slices.SortedFunc(slices.Values(t.Entries), func(a, b Entry) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), b.origin().Compare(a.origin()), cmp.Compare(b.Level, a.Level))
	})
	return slices.CompactFunc(sorted, func(a, b Entry) bool { return a.Name == b.Name })
}

// OriginOf returns the origin of the dump that made an archive, if there is a note of it.
func (t Table) OriginOf(name string, id tape.ID) (tape.Origin, bool) {
	i := slices.IndexFunc(t.Runs, func(run Run) bool { return run.ID == id && run.NameHash == hashName(name) })
	if i < 0 {
		return tape.Origin{}, false
	}
	return t.Runs[i].Origin, true
}

// AssignRank returns o with a rank that orders it after all known dumps of the name, even if the clock has been set back. It
// also returns when the latest of those dumps was made.
func (t Table) AssignRank(name string, o tape.Origin) (_ tape.Origin, previousMade tape.Moment) {
	var latest tape.Origin
	for _, run := range t.Runs {
		if run.NameHash == hashName(name) && run.Compare(latest) > 0 {
			latest = run.Origin
		}
	}
	setBack := false
	for _, e := range t.Entries {
		if e.Name == name {
			if e.origin().Compare(latest) > 0 {
				latest = e.origin()
			}
			setBack = setBack || e.ID == 0 && e.origin().Made > o.Made
		}
	}
	if setBack || latest.Made > o.Made {
		latest.Rank += tape.Second // The stock dump's dates have no finer unit.
	}
	o.Rank = max(o.Rank, latest.Rank)
	return o, latest.Made
}
