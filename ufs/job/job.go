package job

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/warmdump/warmdump/ufs/dump"
	"github.com/warmdump/warmdump/ufs/dump/dumpdates"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/tape/media"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Options says what to dump, where to write it, and whether to record it.
type Options struct {
	Source locate.Request
	// Volume says how to read the source. Its Cache and Log must be set, and the caller closes the cache.
	Volume volume.Options
	// Output may be changed until Write, except for its sizes. The job sets its Source, SnapshotOf, MakeRoom and Log.
	Output media.Options
	// CacheDir is a cache directory to shrink when the archive's disk is full. The job need not be using it.
	CacheDir string

	// These fields mean the same as in [dump.Options].
	Level, HonourNoDump int
	Date                time.Time
	NoDates, NoAtime    bool
	Host                string

	// Since, if set, is the date to build on, in place of a base from dumpdates.
	Since time.Time
	// Dates is the dumpdates file. If its Path is empty, the job knows of no earlier dumps and cannot record this one.
	Dates dumpdates.File
	// Record adds the dump to dumpdates if the archive is whole. RecordDamaged extends that to a damaged archive.
	Record, RecordDamaged bool
	// Estimate says that Write will not be called, so no file data is read ahead.
	Estimate bool

	Clock func() time.Time
	// Log receives messages for the user, one line at a time and from any goroutine. It must be set.
	Log func(string)
}

// Defaults returns the options of a dump(8) that is given no flags, without a source or an output.
func Defaults() Options {
	return Options{HonourNoDump: 1, Output: media.Options{BlockKiB: 10}, Clock: time.Now}
}

// Job is one dump.
type Job struct {
	Options
	// Prepare sets Target, Plan and Base. Base is nil for a full dump, whatever its level.
	Target *locate.Target
	Plan   *dump.Plan
	Base   *dumpdates.Entry
	// Report is filled in as the job goes, and is complete after Conclude.
	Report Report

	started time.Time
	writing bool
	output  *media.Output
}

// New returns a job that has opened nothing yet.
func New(o Options) *Job { return &Job{Options: o, started: time.Now()} }

// Prepare opens the source, chooses the base, and works out what to dump.
func (j *Job) Prepare(ctx context.Context) (err error) {
	j.Source.Log = j.Log
	if j.Target, err = locate.Open(ctx, j.Source); err != nil {
		return err
	}
	name := j.Target.Name
	j.Report.Name = name
	if j.Record && !j.Estimate {
		if err := j.Dates.CheckRecord(ctx, name); err != nil {
			return fmt.Errorf("-u cannot record the dump: %w", err)
		}
	}

	table, now := j.readDates(ctx), cmp.Or(j.Date, j.Clock())
	o := dump.Options{
		Level: j.Level, HonourNoDump: j.HonourNoDump, Date: j.Date, Now: now, NoDates: j.NoDates, NoAtime: j.NoAtime,
		KeptIfDamaged: j.RecordDamaged, Lazy: j.Estimate, BlockKiB: j.Output.BlockKiB, Host: j.Host, Log: j.Log,
	}
	j.Base = j.findBase(table, now)
	base := cmp.Or(j.Base, &dumpdates.Entry{})
	o.Base, o.BaseOrigin, o.Census = base.Date, base.Origin, base.Census
	// A date that the user gave is not checked against earlier dumps.
	if j.Since.IsZero() {
		latest := table.LatestCensus(name)
		o.BaseOrigin.Made, o.LatestCensus, o.LatestDate = tape.MomentOf(base.MadeAt()), latest.Census, latest.Date
	}
	if j.Plan, err = dump.Prepare(ctx, j.Target, j.Volume, o); err != nil {
		return err
	}
	if j.Plan.Base.IsZero() {
		j.Base = nil
	}
	j.rank(table)

	records := j.Plan.Records
	if size := j.Output.VolumeKiB; size > 0 {
		records += records / (size - 1) // Each further volume starts with a header.
	}
	j.Report.EstimatedBytes = records * tape.RecordSize
	j.Report.Date, j.Report.BaseDate = optionalTime(j.ArchiveDate()), optionalTime(j.Plan.Base)
	return nil
}

// ArchiveDate returns the date in the prepared archive, which the base date of the next dump must equal.
func (j *Job) ArchiveDate() time.Time {
	if j.NoDates {
		return time.Unix(0, 0)
	}
	return j.Plan.Date
}

// Close discards an archive that was not published, commits the volume's cache, and closes the source.
func (j *Job) Close() {
	if j.output != nil {
		j.output.Close()
	}
	if j.Plan != nil {
		j.Plan.Close()
	}
	if j.Target != nil {
		j.Target.Close()
	}
}

// readDates reads dumpdates, which every dump needs for its rank. Problems are logged only if the base must come from it.
func (j *Job) readDates(ctx context.Context) (table dumpdates.Table) {
	log := j.Log
	if j.Level == 0 || !j.Since.IsZero() {
		log = func(string) {}
	}
	if j.Dates.Path == "" {
		return table
	}
	table, err := ReadDates(ctx, j.Dates, log)
	if err != nil {
		log("WARNING: " + err.Error())
	}
	return table
}

// ReadDates reads dumpdates, and logs a warning for the lines that it has to ignore.
func ReadDates(ctx context.Context, file dumpdates.File, log func(string)) (dumpdates.Table, error) {
	const maxWarnings = 10
	table, err := file.Read(ctx)
	for i, problem := range table.Unreadable {
		if i == maxWarnings {
			log(fmt.Sprintf("WARNING: %s has %d more such lines", file.Path, len(table.Unreadable)-i))
			break
		}
		log(fmt.Sprintf("WARNING: %s, line %d is ignored: want a name, a level and a date like %q, not %.120q",
			file.Path, problem.Line, time.ANSIC, strings.Join(strings.Fields(problem.Text), " ")))
	}
	return table, err
}

// findBase returns the dump to build on, or nil for a full dump.
func (j *Job) findBase(table dumpdates.Table, now time.Time) *dumpdates.Entry {
	switch {
	case j.Since.Unix() > now.Unix():
		j.Log("the date given with -T is in the future: this will be a full dump")
		return nil
	case !j.Since.IsZero():
		return &dumpdates.Entry{Date: j.Since}
	case j.Level == 0:
		return nil
	}
	base, why := table.Base(j.Target.Name, j.Level, now)
	if base == nil {
		why = cmp.Or(why, fmt.Sprintf("%s records no dump of %s below level %d", j.Dates.Path, j.Target.Name, j.Level))
		j.Log(why + ": this will be a full dump")
	} else if why != "" {
		j.Log(fmt.Sprintf("%s: building on level %d", why, base.Level))
	}
	return base
}

// rank orders the planned archive after the volume's earlier ones, even if the clock has been set back since.
func (j *Job) rank(table dumpdates.Table) {
	name, l := j.Target.Name, &j.Plan.Lineage
	switch recorded, repeated := table.OriginOf(name, l.ID); {
	case repeated: // The same volume and Date must give the same archive as last time.
		l.Origin = recorded
	case j.Date.IsZero():
		l.Origin, l.PreviousMade = table.AssignRank(name, l.Origin)
	case j.Record:
		l.Origin, _ = table.AssignRank(name, l.Origin)
	case j.Base != nil: // A dump that has a Date and is not recorded depends on nothing but its base.
		l.Origin, _ = dumpdates.Table{Entries: []dumpdates.Entry{*j.Base}}.AssignRank(name, l.Origin)
	}
}
