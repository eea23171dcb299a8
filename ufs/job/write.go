package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/warmdump/warmdump/ufs/dump/dumpdates"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/tape/media"
)

// ErrDamaged is returned for an archive that was written to its end, but lacks data that could not be read.
var ErrDamaged = errors.New("some data could not be read")

// A Stage is a step of [Job.Write].
type Stage int

// The stages follow each other in this order.
const (
	Writing    Stage = iota // The output is open, and the first record is about to be written.
	Stopped                 // No more records will be written. This stage is also entered after an error.
	Publishing              // All volumes are synced and closed.
)

// Write writes the prepared archive to the output, publishes it, and records it if the options say so. It calls enter
// at the start of each stage.
func (j *Job) Write(ctx context.Context, enter func(Stage)) (err error) {
	j.writing = true
	o := j.Output
	o.MakeRoom, o.Log = j.makeRoom, j.Log
	if o.Source, err = j.Target.Source.Stat(); err != nil {
		return err
	}
	if j.Target.IsSnapshot() {
		o.SnapshotOf, _ = os.Stat(j.Target.Device)
	}
	if j.output, err = media.Open(ctx, o); err != nil {
		return err
	}
	medium := &roomMaker{Output: j.output, cache: j.Volume.Cache}
	if o.Compress == "" {
		medium.remaining = j.Plan.Records * tape.RecordSize
	}

	enter(Writing)
	err = j.Stream(ctx, medium)
	enter(Stopped)
	if err != nil {
		return err
	}
	damaged, finish := j.Report.DamagedFiles > 0, j.output.Finish
	if damaged && !j.RecordDamaged {
		finish = j.output.FinishDamaged
	}
	if err := finish(); err != nil {
		return err
	}
	enter(Publishing)
	if err := j.publish(ctx, damaged); err != nil || !damaged {
		return err
	}
	return ErrDamaged
}

// Stream is the part of Write that produces the archive, for a caller with a medium of its own. It publishes and
// records nothing, and damage shows only in the report.
func (j *Job) Stream(ctx context.Context, medium tape.Medium) error {
	result, err := j.Plan.Write(ctx, medium)
	r := &j.Report
	r.Bytes, r.Volumes = result.Records*tape.RecordSize, result.Volumes
	r.ReadErrors, r.DamagedFiles, r.ChangedFiles = result.ReadErrors, result.Damaged, result.Changed
	return err
}

// publish gives a finished archive its names, and records it if the options say so.
func (j *Job) publish(ctx context.Context, damaged bool) error {
	entry := dumpdates.Entry{Name: j.Target.Name, Level: j.Level, Date: j.ArchiveDate(), Origin: j.Plan.Lineage.Origin}
	switch {
	case !j.Record:
		return j.output.Publish(damaged, nil)
	case damaged && !j.RecordDamaged:
		_ = j.Dates.NoteUnrecorded(entry) // The note matters only if the clock is set back before the next dump.
		return j.output.Publish(damaged, nil)
	}
	err := j.Dates.Record(ctx, dumpdates.Dump{
		Entry: entry, Base: j.Base, WriteCensus: j.Plan.WriteCensus,
		Publish:  func(record func() error) error { return j.output.Publish(damaged, record) },
		Replaces: !damaged && j.output.Replaces(),
		Warn:     func(err error) { j.Volume.Log("the next incremental will go by the date alone: " + err.Error()) },
	})
	j.Report.Recorded = err == nil
	if err == nil && runtime.GOOS == "freebsd" && len(entry.Name) > dumpdates.NameWidth {
		j.Log(fmt.Sprintf("WARNING: the stock dump cannot update %s while it holds so long a name; -U sets a shorter one", j.Dates.Path))
	}
	return err
}
