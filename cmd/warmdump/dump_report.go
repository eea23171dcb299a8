package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const dumpAbortedLine = "The ENTIRE dump is aborted."

// printOpening prints the stock dump's opening lines. They come after the passes that they name, because the dump's date
// depends on what those passes find.
func (d *dumpCommand) printOpening() {
	j, target := d.job, d.job.Target
	d.log.printf("Date of this level %d dump: %s", j.Level, ctime(j.ArchiveDate()))
	switch {
	case !j.Since.IsZero():
		d.log.printf("Date of last (level unknown) dump: %s", ctime(j.Plan.Base))
	case j.Base == nil:
		d.log.print("Date of last level 0 dump: the epoch")
	default:
		d.log.printf("Date of last level %d dump: %s", j.Base.Level, ctime(j.Plan.Base))
	}

	source := locate.Name(target.Device, target.Partition)
	if !target.Writable && !target.Taken.IsZero() {
		source = "snapshot of " + source
	}
	if target.MountPoint != "" {
		source += " (" + target.MountPoint + ")"
	}
	d.log.printf("Dumping %s to %s", source, d.destination())
	d.log.print("mapping (Pass I) [regular files]")
	d.log.print("mapping (Pass II) [directories]")
	if records, size := j.Report.EstimatedBytes/tape.RecordSize, j.Output.VolumeKiB; size > 0 {
		d.log.printf("estimated %d tape blocks on %.2f tape(s).", records, float64(records)/float64(size))
	} else {
		d.log.printf("estimated %d tape blocks.", records)
	}
}

// destination names the output as the stock dump does.
func (d *dumpCommand) destination() string {
	switch host, path, remote := strings.Cut(d.flags.file, ":"); {
	case d.job.Output.Pipe != "":
		return "child pipeline process"
	case d.flags.file == "-":
		return "standard output"
	case remote && !strings.Contains(host, "/"):
		return path + " on host " + host
	}
	return d.flags.file
}

// printWritten prints the archive's size, and the time that writing it took.
func (d *dumpCommand) printWritten(took time.Duration) {
	records := d.job.Report.Bytes / tape.RecordSize
	if d.flags.file == "-" {
		d.log.printf("DUMP: %d tape blocks", records)
	} else {
		d.log.printf("DUMP: %d tape blocks on %s", records, english.Plural(d.job.Report.Volumes, "volume", ""))
	}
	if took < time.Second {
		d.log.print("finished in less than a second")
	} else {
		d.log.printf("finished in %.0f seconds, throughput %.0f KBytes/sec", took.Seconds(), float64(records)/took.Seconds())
	}
}

func (d *dumpCommand) printPublished() {
	j := d.job
	if j.Report.Recorded {
		d.log.printf("level %d dump on %s", j.Level, ctime(j.ArchiveDate()))
	}
	if names := j.Output.Names; len(names) > 1 {
		d.log.printf("Closing %s", names[min(j.Report.Volumes, len(names))-1])
	} else if d.flags.file != "-" {
		d.log.printf("Closing %s", d.destination())
	}
}

// finish writes --stats and prints how the dump ended. It returns the error from which main takes the exit status.
func (d *dumpCommand) finish(ctx context.Context, err error) error {
	d.job.Conclude(ctx, err)
	r, verdict := &d.job.Report, ""
	switch r.Status {
	case job.OK:
		verdict = "DUMP IS DONE"
	case job.Damaged:
		verdict = fmt.Sprintf("The archive is NOT WHOLE: read errors or damage hit %s.", english.Plural(r.DamagedFiles, "file", ""))
		if d.job.Record && !r.Recorded {
			verdict += " dumpdates is unchanged."
		}
	case job.Aborted:
		verdict = dumpAbortedLine
		d.log.print("error: " + r.Error)
	}

	// The exit status describes the archive, so a failure to write the report does not change it.
	if err := d.flags.cache.writeStats(r); err != nil {
		d.log.printf("WARNING: failed to write --stats: %v", err)
	}
	if verdict == "" {
		return err
	}
	d.log.print(verdict)
	if err := d.wall(verdict); err != nil {
		d.log.printf("WARNING: -n could not tell the operators: wall: %v", err)
	}
	if r.Status != job.Aborted {
		// Amanda would take a line that starts with a number for the dump's size.
		d.log.printf("cache: %s from RAM, %s from disk, %s from the source in %s", sizeText(r.RAMHitBytes),
			sizeText(r.DiskHitBytes), sizeText(r.SourceBytes), english.Plural(int(r.SourceReads), "read", ""))
	}
	if err != nil {
		return &exitError{code: r.ExitCode}
	}
	return nil
}

func ctime(t time.Time) string {
	if t.Unix() <= 0 {
		return "the epoch"
	}
	return t.Local().Format(time.ANSIC)
}
