package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/dump"
	"github.com/warmdump/warmdump/ufs/dump/dumpdates"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/tape/media"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// dumpJob is one dump, from its flags to its report.
type dumpJob struct {
	flags    *dumpFlags
	log      *dumpLog
	progress *dumpProgress
	started  time.Time
	report   dumpReport
	// base is what the dump builds on, or nil.
	base *dumpdates.Entry
}

// run leaves the source and the cache closed, and the report filled in.
func (j *dumpJob) run(ctx context.Context) error {
	f := j.flags
	cache, err := f.cache.open(j.log.cacheNote)
	if err != nil {
		return err
	}
	defer func() {
		cache.Close()
		j.report.Stats = cache.Stats()
	}()

	f.source.Log = j.log.print
	target, err := locate.Open(ctx, f.source)
	if err != nil {
		return err
	}
	defer target.Close()
	j.report.Name = target.Name

	if f.update && !f.estimate {
		if err := f.dates().CheckRecord(ctx, target.Name); err != nil {
			return fmt.Errorf("-u cannot record the dump: %w", err)
		}
	}
	table := j.readDates(ctx)
	now := cmp.Or(f.date, clock())
	j.base = j.findBase(table, target.Name, now)
	base := cmp.Or(j.base, &dumpdates.Entry{})
	origin := base.Origin
	var witness dumpdates.Run
	if f.since.IsZero() { // with -T, the user vouches for the base
		origin.Made, witness = tape.MomentOf(base.Ran()), table.Witness(target.Name)
	}
	host, _ := os.Hostname() // only a label in the archive
	kind := "dump"
	if f.estimate {
		kind = "estimate"
	}
	plan, err := dump.Prepare(ctx, target,
		volume.Options{Cache: cache, Kind: kind, Refresh: f.cache.refresh, Log: j.log.volumeNote},
		dump.Options{
			Level: f.level, HonourNoDump: f.honourNoDump, Date: f.date, Now: now, Base: base.Date, BaseOrigin: origin, Census: base.Census,
			Witness: witness.Census, WitnessDate: witness.Date, KeptIfDamaged: f.updateAnyway,
			Lazy: f.estimate, NoDates: f.noDates, NoAtime: f.noAtime, BlockKiB: f.blockKiB, Host: host, Log: j.log.print,
		})
	if err != nil {
		return err
	}
	defer plan.Close()

	if plan.Base.IsZero() {
		j.base = nil
	}
	j.place(table, target.Name, plan)
	j.announce(target, plan)
	if f.estimate {
		return nil
	}
	if err := j.write(ctx, target, plan, cache); err != nil {
		return aborted(err)
	}
	return nil
}

// readDates reads dumpdates, which every dump needs for its rank. Only one that
// looks for a base there tells of trouble.
func (j *dumpJob) readDates(ctx context.Context) dumpdates.Table {
	f := j.flags
	if f.level == 0 || !f.since.IsZero() {
		table, _ := f.dates().Read(ctx)
		return table
	}
	table, err := readDumpdates(ctx, f.dates(), j.log)
	if err != nil {
		j.log.printf("WARNING: %v", err)
	}
	return table
}

// findBase returns nil for a full dump.
func (j *dumpJob) findBase(table dumpdates.Table, name string, now time.Time) *dumpdates.Entry {
	f := j.flags
	switch {
	case f.since.Unix() > now.Unix():
		j.log.print("the date given with -T is in the future: this will be a full dump")
		return nil
	case !f.since.IsZero():
		return &dumpdates.Entry{Date: f.since}
	case f.level == 0:
		return nil
	}
	base, why := table.Base(name, f.level, now)
	switch {
	case base == nil && why == "":
		j.log.printf("%s records no dump of %s below level %d: this will be a full dump", f.dates().Path, name, f.level)
	case base == nil:
		j.log.print(why + ": this will be a full dump")
	case why != "":
		j.log.printf("%s: building on level %d", why, base.Level)
	}
	return base
}

// announce prints the stock dump's opening lines. They follow the passes that
// they name, because the date depends on what those find.
func (j *dumpJob) announce(target *locate.Target, plan *dump.Plan) {
	f := j.flags
	j.log.printf("Date of this level %d dump: %s", f.level, ctime(j.date(plan)))
	switch {
	case !f.since.IsZero():
		j.log.printf("Date of last (level unknown) dump: %s", ctime(plan.Base))
	case plan.Base.IsZero():
		j.log.print("Date of last level 0 dump: the epoch")
	default:
		j.log.printf("Date of last level %d dump: %s", j.base.Level, ctime(plan.Base))
	}

	source := locate.Name(target.Device, target.Partition)
	if !target.Writable && !target.Taken.IsZero() {
		source = "snapshot of " + source
	}
	if target.MountPoint != "" {
		source += " (" + target.MountPoint + ")"
	}
	j.log.printf("Dumping %s to %s", source, f.destination())
	j.log.print("mapping (Pass I) [regular files]")
	j.log.print("mapping (Pass II) [directories]")

	records := plan.Records
	if size := f.volumeSize(); size > 0 {
		records += records / (size - 1) // a header for each further volume
		j.log.printf("estimated %d tape blocks on %.2f tape(s).", records, float64(records)/float64(size))
	} else {
		j.log.printf("estimated %d tape blocks.", records)
	}
	j.report.Date, j.report.BaseDate, j.report.EstimatedBytes = optionalTime(j.date(plan)), optionalTime(plan.Base), records<<10
}

func (j *dumpJob) write(ctx context.Context, target *locate.Target, plan *dump.Plan, cache *tier.Cache) error {
	f := j.flags
	source, err := target.Source.Stat()
	if err != nil {
		return err
	}
	options := media.Options{
		Pipe: f.pipe, BlockKiB: f.blockKiB, VolumeKiB: f.volumeSize(), Compress: f.compress,
		Source: source, MakeRoom: f.cache.makeRoom, Log: j.log.print,
	}
	if target.IsSnapshot() {
		options.Live, _ = os.Stat(target.Device)
	}
	if f.pipe == "" {
		options.Names = strings.Split(f.file, ",")
	}
	if terminal := openTerminal(); terminal != nil {
		defer terminal.Close()
		options.Ask = j.askOn(ctx, terminal)
	}
	output, err := media.Open(ctx, options)
	if err != nil {
		return err
	}

	defer output.Close()
	watched := &watchedOutput{Output: output, cache: cache}
	if f.compress == "" {
		watched.toCome = plan.Records * tape.RecordSize
	}

	began := time.Now()
	j.progress.follow(plan)
	result, err := plan.Write(ctx, watched)
	j.progress.follow(nil)
	j.report.Bytes, j.report.Volumes = plan.Written()<<10, result.Volumes
	j.report.ReadErrors, j.report.DamagedFiles, j.report.ChangedFiles = result.ReadErrors, result.Damaged, result.Changed
	if err != nil {
		return err
	}
	damaged, finish := result.Damaged > 0, output.Finish
	if damaged && !f.updateAnyway {
		finish = output.FinishDamaged
	}
	if err := finish(); err != nil {
		return err
	}
	j.summarise(result, time.Since(began))

	if err := j.publish(ctx, target.Name, plan, output, damaged); err != nil {
		return err
	}
	if names := options.Names; len(names) > 1 {
		j.log.printf("Closing %s", names[min(result.Volumes, len(names))-1])
	} else if f.file != "-" {
		j.log.printf("Closing %s", f.destination())
	}
	if damaged {
		return errDamaged
	}
	return nil
}

var errDamaged = errors.New("some data could not be read")

func (j *dumpJob) summarise(result dump.Result, took time.Duration) {
	if j.flags.file == "-" {
		j.log.printf("DUMP: %d tape blocks", result.Records)
	} else {
		j.log.printf("DUMP: %d tape blocks on %s", result.Records, english.Plural(result.Volumes, "volume", ""))
	}
	if took < time.Second {
		j.log.print("finished in less than a second")
	} else {
		j.log.printf("finished in %.0f seconds, throughput %.0f KBytes/sec", took.Seconds(), float64(result.Records)/took.Seconds())
	}
}

// date is the one in the archive, which the next dump's base must equal.
func (j *dumpJob) date(plan *dump.Plan) time.Time {
	if j.flags.noDates {
		return time.Unix(0, 0)
	}
	return plan.Date
}

func ctime(t time.Time) string {
	if t.Unix() <= 0 {
		return "the epoch"
	}
	return t.Local().Format(time.ANSIC)
}
