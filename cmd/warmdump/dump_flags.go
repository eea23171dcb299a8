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
	"github.com/warmdump/warmdump/ufs/tape/media"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const (
	maxDumpLevel = 999
	defaultTape  = "/dev/sa0"
	// From this density on, writes are highDensityBlockKiB long.
	highDensity         = 6250
	highDensityBlockKiB = 32
)

type dumpFlags struct {
	source locate.Request
	cache  cacheFlags

	level, honourNoDump int
	date, since         time.Time
	noDates, noAtime    bool

	file, pipe, compress string
	blockKiB, volumeKiB  int
	density, feet        int
	cartridge, autoSize  bool

	datesPath            string
	update, updateAnyway bool

	estimate, notify, listAll, listDue, help bool
}

func (f *dumpFlags) register(fs *pflag.FlagSet) {
	f.honourNoDump, f.blockKiB = 1, 10
	fs.SortFlags = false

	fs.Func("level", "dump level `N`, usually given as -0 to -9 (default 0)", between(&f.level, 0, maxDumpLevel))
	for digit := range 10 {
		name := "level-" + strconv.Itoa(digit)
		fs.BoolFuncP(name, strconv.Itoa(digit), "", func(string) error {
			return between(&f.level, 0, maxDumpLevel)(strconv.Itoa(f.level*10 + digit))
		})
		fs.Lookup(name).Hidden = true
	}
	fs.StringVarP(&f.file, "file", "f", "", "write to `OUT`: a file, a device, -, host:path, or a,b,c for volumes (default $TAPE or "+defaultTape+")")
	fs.StringVarP(&f.pipe, "pipe", "P", "", "pipe each volume into the shell `COMMAND`, with $DUMP_VOLUME set")
	fs.StringVar(&f.compress, "compress", "", "compress the archive with `zstd|gzip`")
	fs.BoolVarP(&f.autoSize, "auto-size", "a", false, "write until the medium ends, whatever -c, -d and -s say")
	fs.FuncP("volume-size", "B", "start a new volume every `KIB`", between(&f.volumeKiB, 1, math.MaxInt>>10))
	fs.FuncP("block-size", "b", "write `KIB` at a time (default 10)", between(&f.blockKiB, 1, 1000))
	fs.BoolVarP(&f.cartridge, "cartridge", "c", false, "size volumes for a cartridge tape")
	fs.FuncP("density", "d", "size volumes for a tape of `BPI` (default 1600)", func(text string) error {
		err := between(&f.density, 10, 327670)(text)
		if f.density >= highDensity {
			f.blockKiB = highDensityBlockKiB
		}
		return err
	})
	fs.FuncP("length", "s", "size volumes for a tape of `FEET` (default 2300)", between(&f.feet, 1, math.MaxInt32))

	fs.BoolVarP(&f.update, "update", "u", false, "record the dump in dumpdates")
	fs.BoolVar(&f.updateAnyway, "update-on-read-errors", false, "let -u record a dump that could not read everything")
	fs.StringVarP(&f.datesPath, "dumpdates", "D", "", "use `FILE` as dumpdates (default $WARMDUMP_DUMPDATES, or the system's)")
	fs.StringVarP(&f.source.Name, "name", "U", "", "call the volume `NAME` in dumpdates and the cache")
	fs.FuncP("since", "T", "dump what has changed since `DATE`, as dumpdates or RFC 3339 writes it", baseDate(&f.since))
	fs.Func("date", "date the dump `TIME`, in RFC 3339", func(text string) (err error) {
		if f.date, err = time.Parse(time.RFC3339, text); err != nil || f.date.Unix() < 1 {
			return errors.New("want a time after 1970, like 2026-06-01T23:00:00Z")
		}
		return nil
	})
	fs.FuncP("honour-nodump", "h", "leave out files flagged nodump from `LEVEL` up (default 1)", between(&f.honourNoDump, 0, 10))
	fs.BoolVarP(&f.noDates, "no-dates", "r", false, "leave the dump's dates out of a level 0, for rsync")
	fs.BoolVarP(&f.noAtime, "no-atime", "R", false, "as -r, and store each mtime as the atime")

	fs.BoolVarP(&f.source.Snapshot, "snapshot", "L", false, "dump a mounted volume from a snapshot")
	fs.BoolVarP(&f.source.Image, "image", "F", false, "take SOURCE as a file, not as a name from fstab")
	fs.StringVar(&f.source.Partition, "partition", "", "pick the volume on a whole disk by `ID`: a number, label or letter")

	fs.BoolVarP(&f.estimate, "estimate", "S", false, "print the estimated size and stop")
	fs.BoolVarP(&f.notify, "notify", "n", false, "tell the group operator when the dump ends or needs attention")
	fs.BoolVarP(&f.listAll, "list", "W", false, "list each volume's latest dump and stop")
	fs.BoolVarP(&f.listDue, "list-due", "w", false, "list the volumes that fstab says are due and stop")

	f.cache.register(fs)
	fs.BoolVar(&f.help, "help", false, "show this help") // -h is taken
}

// between parses a decimal number, where pflag would read 010 as octal.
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
	if err != nil || f.help || f.listAll || f.listDue {
		return err
	}
	// An unset variable in a script must not send the dump somewhere else.
	for _, name := range []string{"file", "pipe", "dumpdates", "name"} {
		if flag := fs.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("the value of -%s is empty", flag.Shorthand)
		}
	}
	f.noDates = f.noDates || f.noAtime
	switch {
	case fs.NArg() == 0:
		return errors.New("name a device, an image or a file system to dump")
	case fs.NArg() > 1:
		return fmt.Errorf("only one volume can be dumped at a time, not %q", fs.Args())
	case f.file != "" && f.pipe != "":
		return errors.New("-f and -P cannot be used together")
	case f.update && !f.since.IsZero():
		return errors.New("-T and -u cannot be used together")
	case f.updateAnyway && !f.update:
		return errors.New("--update-on-read-errors needs -u")
	case f.noDates && (f.level > 0 || !f.since.IsZero()):
		return errors.New("-r and -R are only for full dumps at level 0")
	case f.compress != "" && f.compress != "zstd" && f.compress != "gzip":
		return fmt.Errorf("--compress takes zstd or gzip, not %q", f.compress)
	}
	f.source.Operand = fs.Arg(0)
	if f.pipe == "" {
		f.file = cmp.Or(f.file, os.Getenv("TAPE"), defaultTape)
	}
	if size := f.volumeSize(); (f.volumeKiB > 0 && f.file != "-" || size > 0) && size < int64(max(2, f.blockKiB)) {
		return fmt.Errorf("a volume must hold at least %d KiB", max(2, f.blockKiB))
	}
	return nil
}

func (f *dumpFlags) dates() dumpdates.File {
	return dumpdates.File{Path: cmp.Or(f.datesPath, os.Getenv("WARMDUMP_DUMPDATES"), systemDumpdates("/")), Zone: time.Local}
}

// systemDumpdates returns the stock dump's file, which Debian keeps elsewhere.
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
		return int64(f.volumeKiB - f.volumeKiB%f.blockKiB)
	case !f.autoSize && (f.cartridge || f.density > 0 || f.feet > 0):
		return media.TapeKiB(f.density, f.feet, f.cartridge, f.blockKiB)
	}
	return 0
}

// destination names the output as the stock dump does.
func (f *dumpFlags) destination() string {
	switch host, path, remote := strings.Cut(f.file, ":"); {
	case f.pipe != "":
		return "child pipeline process"
	case f.file == "-":
		return "standard output"
	case remote && !strings.Contains(host, "/"):
		return path + " on host " + host
	}
	return f.file
}

// baseDate parses a flag's date, in RFC 3339 or as dumpdates writes it.
func baseDate(into *time.Time) func(string) error {
	return func(text string) (err error) {
		if *into, err = time.Parse(time.RFC3339, text); err != nil {
			*into, err = dumpdates.ParseDate(text, time.Local)
		}
		return err
	}
}
