package main

import (
	"context"
	"runtime"

	"github.com/warmdump/warmdump/ufs/dump"
	"github.com/warmdump/warmdump/ufs/dump/dumpdates"
	"github.com/warmdump/warmdump/ufs/tape/media"
)

// place ranks the planned archive after the volume's earlier ones.
func (j *dumpJob) place(table dumpdates.Table, name string, plan *dump.Plan) {
	l := &plan.Lineage
	switch recorded, again := table.Run(name, l.ID); {
	case again: // the same volume and --date give the same archive
		l.Origin = recorded
	case j.flags.date.IsZero():
		l.Origin, l.Follows = table.Place(name, l.Origin)
	case j.flags.update:
		l.Origin, _ = table.Place(name, l.Origin)
	case j.base != nil: // a dated dump that is not recorded depends on nothing but its base
		l.Origin, _ = dumpdates.Table{Entries: []dumpdates.Entry{*j.base}}.Place(name, l.Origin)
	}
}

// publish gives a finished archive its names, and records it if that was asked for.
func (j *dumpJob) publish(ctx context.Context, name string, plan *dump.Plan, output *media.Output, damaged bool) error {
	f, dates := j.flags, j.flags.dates()
	entry := dumpdates.Entry{Name: name, Level: f.level, Date: j.date(plan), Origin: plan.Lineage.Origin}
	switch {
	case !f.update:
		return output.Publish(damaged, nil)
	case damaged && !f.updateAnyway:
		_ = dates.NoteUnrecorded(entry) // it matters only if the clock is set back before the next dump
		return output.Publish(damaged, nil)
	}
	err := dates.Record(ctx, dumpdates.Dump{
		Entry: entry, Base: j.base, WriteCensus: plan.WriteCensus,
		Publish:  func(record func() error) error { return output.Publish(damaged, record) },
		Replaces: !damaged && output.Replaces(),
		Warn:     func(err error) { j.log.cacheNote("the next incremental will go by the date alone: " + err.Error()) },
	})
	if err != nil {
		return err
	}
	if runtime.GOOS == "freebsd" && len(name) > dumpdates.NameWidth {
		j.log.printf("WARNING: the stock dump cannot update %s while it holds so long a name; -U sets a shorter one", dates.Path)
	}
	j.report.Recorded = true
	j.log.printf("level %d dump on %s", entry.Level, ctime(entry.Date))
	return nil
}
