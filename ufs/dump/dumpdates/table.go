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
	Census string // the path of its census; empty if it has none
	// Origin is zero if only the line is known.
	tape.Origin
	// InDoubt says that a later dump was killed as it wrote over an older archive,
	// which may have been this one or one that it builds on.
	InDoubt bool
}

// Ran returns when the dump was made. The date of a volume at rest can be long before that.
func (e Entry) Ran() time.Time { return cmp.Or(e.Made.Time(), e.Date) }

// origin lets the date stand in where only the line is known.
func (e Entry) origin() tape.Origin {
	date := tape.MomentOf(e.Date)
	return cmp.Or(e.Origin, tape.Origin{Made: date, Rank: date})
}

// Run is a dump that the directory beside the file knows of, recorded or not.
type Run struct {
	NameHash uint64
	Date     time.Time
	Census   string // empty if it was not recorded
	tape.Origin
}

// Problem is a line that could not be read. Updates keep it.
type Problem struct {
	Line int
	Text string
}

// Table is what a file held when it was read.
type Table struct {
	Entries    []Entry
	Runs       []Run
	Unreadable []Problem
}

// Base returns the dump that an incremental builds on: the latest of that name at
// a lower level that can be trusted, or nil. If a later one cannot, why says so.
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

// follows reports whether e was made after a dump of a lower level. The stock dump
// leaves outdated higher levels in the file, and warmdump does not.
func (e Entry) follows(lower Entry) bool {
	if e.Census == "" {
		return !e.Date.Before(lower.Date)
	}
	return lower.Census != "" || !e.Ran().Before(lower.Date)
}

// Witness returns the latest dump of a name that has left a census, even if the
// stock dump has since replaced its line. It is the zero Run if there is none.
func (t Table) Witness(name string) (latest Run) {
	for _, run := range t.Runs {
		if run.NameHash == hashName(name) && run.Census != "" && cmp.Or(run.Compare(latest.Origin), run.Date.Compare(latest.Date)) > 0 {
			latest = run
		}
	}
	return latest
}

// Latest returns each name's latest dump, by name.
func (t Table) Latest() []Entry {
	// Dumps of an idle volume can share a date, and then the higher level came later.
	sorted := slices.SortedFunc(slices.Values(t.Entries), func(a, b Entry) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), b.origin().Compare(a.origin()), cmp.Compare(b.Level, a.Level))
	})
	return slices.CompactFunc(sorted, func(a, b Entry) bool { return a.Name == b.Name })
}

// Run returns the origin of a dump, if it is known.
func (t Table) Run(name string, id tape.ID) (tape.Origin, bool) {
	i := slices.IndexFunc(t.Runs, func(run Run) bool { return run.ID == id && run.NameHash == hashName(name) })
	if i < 0 {
		return tape.Origin{}, false
	}
	return t.Runs[i].Origin, true
}

// Place ranks a new dump after all that are known of its name, whatever the clock
// has done since. It also returns when the latest of those was made.
func (t Table) Place(name string, o tape.Origin) (_ tape.Origin, follows tape.Moment) {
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
		latest.Rank += tape.Second // a stock dump's date has no finer unit
	}
	o.Rank = max(o.Rank, latest.Rank)
	return o, latest.Made
}
