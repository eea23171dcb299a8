package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warmdump/warmdump/ufs/dump/dumpdates"
	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/tape/media"
)

const (
	maxDumpLevel = 999
	defaultTape  = "/dev/sa0"
	// A density of highDensity or more sets the block size to highDensityBlockKiB.
	highDensity         = 6250
	highDensityBlockKiB = 32
)

// dumpFlags is the command line of "warmdump dump". Most flags set an option of the job directly.
type dumpFlags struct {
	job.Options
	cache cacheFlags

	file, datesPath          string
	volumeKiB, density, feet int
	cartridge, autoSize      bool

	notify, listAll, listDue, help bool
}

func (f *dumpFlags) register(fs *pflag.FlagSet) {
	f.Options = job.Defaults()
	fs.SortFlags = false

	fs.Func("level", "dump level `N`, usually given as -0 to -9 (default 0)", between(&f.Level, 0, maxDumpLevel))
	for digit := range 10 {
		name := "level-" + strconv.Itoa(digit)
		fs.BoolFuncP(name, strconv.Itoa(digit), "", func(string) error {
			return between(&f.Level, 0, maxDumpLevel)(strconv.Itoa(f.Level*10 + digit))
		})
		fs.Lookup(name).Hidden = true
	}
	fs.StringVarP(&f.file, "file", "f", "", "write to `OUT`: a file, a device, -, host:path, or a,b,c for volumes (default $TAPE or "+defaultTape+")")
	fs.StringVarP(&f.Output.Pipe, "pipe", "P", "", "pipe each volume into the shell `COMMAND`, with $DUMP_VOLUME set")
	fs.StringVar(&f.Output.Compress, "compress", "", "compress the archive with `zstd|gzip`")
	fs.BoolVarP(&f.autoSize, "auto-size", "a", false, "write until the medium ends, whatever -c, -d and -s say")
	fs.FuncP("volume-size", "B", "start a new volume every `KIB`", between(&f.volumeKiB, 1, math.MaxInt>>10))
	fs.FuncP("block-size", "b", "write `KIB` at a time (default 10)", between(&f.Output.BlockKiB, 1, 1000))
	fs.BoolVarP(&f.cartridge, "cartridge", "c", false, "size volumes for a cartridge tape")
	fs.FuncP("density", "d", "size volumes for a tape of `BPI` (default 1600)", func(text string) error {
		err := between(&f.density, 10, 327670)(text)
		if f.density >= highDensity {
			f.Output.BlockKiB = highDensityBlockKiB
		}
		return err
	})
	fs.FuncP("length", "s", "size volumes for a tape of `FEET` (default 2300)", between(&f.feet, 1, math.MaxInt32))

	fs.BoolVarP(&f.Record, "update", "u", false, "record the dump in dumpdates")
	fs.BoolVar(&f.RecordDamaged, "update-on-read-errors", false, "let -u record a dump that could not read everything")
	fs.StringVarP(&f.datesPath, "dumpdates", "D", "", "use `FILE` as dumpdates (default $WARMDUMP_DUMPDATES, or the system's)")
	fs.StringVarP(&f.Source.Name, "name", "U", "", "call the volume `NAME` in dumpdates and the cache")
	fs.FuncP("since", "T", "dump what has changed since `DATE`, as dumpdates or RFC 3339 writes it", baseDate(&f.Since))
	fs.Func("date", "date the dump `TIME`, in RFC 3339", func(text string) (err error) {
		if f.Date, err = time.Parse(time.RFC3339, text); err != nil || f.Date.Unix() < 1 {
			return errors.New("want a time after 1970, like 2026-06-01T23:00:00Z")
		}
		return nil
	})
	fs.FuncP("honour-nodump", "h", "leave out files flagged nodump from `LEVEL` up (default 1)", between(&f.HonourNoDump, 0, 10))
	fs.BoolVarP(&f.NoDates, "no-dates", "r", false, "leave the dump's dates out of a level 0, for rsync")
	fs.BoolVarP(&f.NoAtime, "no-atime", "R", false, "as -r, and store each mtime as the atime")

	fs.BoolVarP(&f.Source.Snapshot, "snapshot", "L", false, "dump a mounted volume from a snapshot")
	fs.BoolVarP(&f.Source.Image, "image", "F", false, "take SOURCE as a file, not as a name from fstab")
	registerPartition(fs, &f.Source.Partition)

	fs.BoolVarP(&f.Estimate, "estimate", "S", false, "print the estimated size and stop")
	fs.BoolVarP(&f.notify, "notify", "n", false, "tell the group operator when the dump ends or needs attention")
	fs.BoolVarP(&f.listAll, "list", "W", false, "list each volume's latest dump and stop")
	fs.BoolVarP(&f.listDue, "list-due", "w", false, "list the volumes that fstab says are due and stop")

	f.cache.register(fs)
	fs.BoolVar(&f.help, "help", false, "show this help") // -h means --honour-nodump.
}

func registerPartition(fs *pflag.FlagSet, id *string) {
	fs.StringVar(id, "partition", "", "pick the volume on a whole disk by `ID`: a number, label or letter")
}

// between returns a parser for a decimal number in a range. pflag's own parser would read 010 as octal.
func between(into *int, least, most int) func(string) error {
	return func(text string) error {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least || n > most {
			return fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		*into = n
		return nil
	}
}

func (f *dumpFlags) parse(fs *pflag.FlagSet, args []string) error {
	args, err := expandKeys(fs, args)
	if err == nil {
		err = fs.Parse(args)
	}
	f.Dates = dumpdates.File{Path: cmp.Or(f.datesPath, os.Getenv("WARMDUMP_DUMPDATES"), systemDumpdates("/")), Zone: time.Local}
	if err != nil || f.help || f.listAll || f.listDue {
		return err
	}
	// An unset variable in a script must not send the dump somewhere else.
	for _, name := range []string{"file", "pipe", "dumpdates", "name"} {
		if flag := fs.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("the value of -%s is empty", flag.Shorthand)
		}
	}
	f.NoDates = f.NoDates || f.NoAtime
	switch {
	case fs.NArg() == 0:
		return errors.New("name a device, an image or a file system to dump")
	case fs.NArg() > 1:
		return fmt.Errorf("only one volume can be dumped at a time, not %q", fs.Args())
	case f.file != "" && f.Output.Pipe != "":
		return errors.New("-f and -P cannot be used together")
	case f.Record && !f.Since.IsZero():
		return errors.New("-T and -u cannot be used together")
	case f.RecordDamaged && !f.Record:
		return errors.New("--update-on-read-errors needs -u")
	case f.NoDates && (f.Level > 0 || !f.Since.IsZero()):
		return errors.New("-r and -R are only for full dumps at level 0")
	case f.Output.Compress != "" && f.Output.Compress != "zstd" && f.Output.Compress != "gzip":
		return fmt.Errorf("--compress takes zstd or gzip, not %q", f.Output.Compress)
	}
	f.Source.Operand = fs.Arg(0)
	if f.Output.Pipe == "" {
		f.file = cmp.Or(f.file, os.Getenv("TAPE"), defaultTape)
		f.Output.Names = strings.Split(f.file, ",")
	}
	f.Output.VolumeKiB = f.volumeSize()
	limited := f.Output.VolumeKiB > 0 || f.volumeKiB > 0 && f.file != "-"
	if least := max(2, f.Output.BlockKiB); limited && f.Output.VolumeKiB < int64(least) {
		return fmt.Errorf("a volume must hold at least %d KiB", least)
	}
	return nil
}

// systemDumpdates returns the path of the stock dump's dumpdates, which is in /etc except on Debian.
func systemDumpdates(root string) string {
	usual, debian := filepath.Join(root, "etc/dumpdates"), filepath.Join(root, "var/lib/dumpdates")
	if _, err := os.Stat(usual); err != nil {
		if _, err := os.Stat(debian); err == nil {
			return debian
		}
	}
	return usual
}

// volumeSize returns the KiB in a volume, or 0 to write until the medium ends.
func (f *dumpFlags) volumeSize() int64 {
	switch {
	case f.file == "-":
		return 0
	case f.volumeKiB > 0:
		return int64(f.volumeKiB - f.volumeKiB%f.Output.BlockKiB)
	case !f.autoSize && (f.cartridge || f.density > 0 || f.feet > 0):
		return media.TapeKiB(f.density, f.feet, f.cartridge, f.Output.BlockKiB)
	}
	return 0
}

// baseDate returns a parser for a date in RFC 3339 or as dumpdates writes it.
func baseDate(into *time.Time) func(string) error {
	return func(text string) (err error) {
		if *into, err = time.Parse(time.RFC3339, text); err != nil {
			*into, err = dumpdates.ParseDate(text, time.Local)
		}
		return err
	}
}
