package dumpdates

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func day(n int) time.Time { return time.Date(2026, time.June, n, 23, 0, 0, 0, time.UTC) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var check = testenv.Must

func newFile(t *testing.T, content string) File {
	t.Helper()
	f := File{filepath.Join(t.TempDir(), "dumpdates"), time.UTC}
	overwrite(t, f, content)
	return f
}

func overwrite(t *testing.T, f File, content string) {
	t.Helper()
	check(t, os.WriteFile(f.Path, []byte(content), 0o600))
}

func read(t *testing.T, f File) Table { return must(f.Read(t.Context())) }

func contents(path string) string { return string(must(os.ReadFile(path))) }

// dumpOf describes a dump that builds on the base that the file has for it. Its census holds its name and level.
func dumpOf(t *testing.T, f File, name string, level int, date time.Time) Dump {
	base, _ := read(t, f).Base(name, level, date)
	return Dump{
		Entry: Entry{Name: name, Level: level, Date: date}, Base: base,
		WriteCensus: func(w io.Writer) error {
			_, err := fmt.Fprint(w, name, level)
			return err
		},
		Publish: func(record func() error) error { return record() },
		Warn:    func(err error) { t.Error("warning:", err) },
	}
}

func record(t *testing.T, f File, name string, level int, date time.Time) {
	t.Helper()
	if err := f.Record(t.Context(), dumpOf(t, f, name, level, date)); err != nil {
		t.Error(err)
	}
}

func stockLine(name string, level int, date time.Time) string {
	return fmt.Sprintf("%-53s %d %s\n", name, level, date.Format(time.ANSIC))
}

func TestHandEditedFilesReadLikeCleanOnes(t *testing.T) {
	want := Table{Entries: []Entry{{Name: "/dev/a", Date: day(1)}, {Name: "/dev/b", Level: 12, Date: day(10)}}}
	const a, b = "/dev/a 0 Mon Jun  1 23:00:00 2026", "/dev/b 12 Wed Jun 10 23:00:00 2026"
	for name, content := range map[string]string{
		"stock":           stockLine("/dev/a", 0, day(1)) + stockLine("/dev/b", 12, day(10)),
		"CRLF and BOM":    "\ufeff" + a + "\r\n" + b + "\r\n",
		"CR":              a + "\r" + b + "\r",
		"no last newline": a + "\n" + b,
		"blank, comment":  "\n# root\n" + a + "\n \n" + b + "\n\n",
		"tabs":            strings.ReplaceAll(" "+a+" \n"+b, " ", "\t"),
		"day as 01":       "/dev/a 0 mon jun 01 23:00:00 2026\n" + b,
		"Linux's zone":    "/dev/a 0 Tue Jun  2 01:00:00 2026 +0200\n" + b + " +0000\n",
	} {
		f := newFile(t, content)
		if diff := cmp.Diff(want, read(t, f)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		record(t, f, "/dev/c", 0, day(11))
		if got := read(t, f); len(got.Entries) != 3 || !cmp.Equal(want.Entries, got.Entries[:2]) {
			t.Errorf("%s, updated: %v", name, got)
		}
	}
}

func TestBaseIsTheLatestLowerLevel(t *testing.T) {
	table := read(t, newFile(t, stockLine("a", 0, day(3))+stockLine("a", 1, day(2))+stockLine("a", 4, day(3))+
		stockLine("a", 5, day(4))+stockLine("b", 0, day(9))+stockLine("c", 0, time.Unix(0, 0).UTC())))
	for level, want := range map[int]int{1: 0, 2: 0, 4: 0, 5: 4, 9: 5} {
		if base, _ := table.Base("a", level, day(9)); base == nil || base.Level != want || base.Name != "a" {
			t.Errorf("level %d builds on %v, want level %d", level, base, want)
		}
	}
	for name, level := range map[string]int{"a": 0, "c": 1, "d": 1} {
		if base, _ := table.Base(name, level, day(9)); base != nil {
			t.Errorf("%s at level %d builds on %v", name, level, base)
		}
	}
	if latest := table.Latest(); len(latest) != 3 || latest[0].Level != 5 || latest[1].Name != "b" {
		t.Errorf("latest: %v", latest)
	}
}

func TestRecordChangesOnlyItsOwnLines(t *testing.T) {
	long := "/" + strings.Repeat("long/", 2000)
	const others = "other\t3 Mon Jun  1 23:00:00 2026\nno date here\n"
	f := newFile(t, others)
	check(t, os.Chmod(f.Path, 0o664))
	before := must(os.Stat(f.Path))
	for level := range 4 {
		record(t, f, "a", level, day(1+level))
	}
	record(t, f, long, 2, day(5))
	record(t, f, "a", 1, day(6))

	want := others + stockLine("a", 0, day(1)) + stockLine("a", 1, day(6)) + stockLine(long, 2, day(5))
	if diff := cmp.Diff(want, contents(f.Path)); diff != "" {
		t.Error(diff)
	}
	if after := must(os.Stat(f.Path)); !os.SameFile(before, after) || after.Mode() != 0o664 {
		t.Errorf("the file was replaced, or has mode %v", after.Mode())
	}
	table := read(t, f)
	if diff := cmp.Diff([]UnreadableLine{{2, "no date here"}}, table.Unreadable); diff != "" {
		t.Error(diff)
	}
	for _, e := range table.Entries[1:] {
		if got := contents(e.Census); got != fmt.Sprint(e.Name, e.Level) || must(os.Stat(e.Census)).Mode()&0o077 != 0 {
			t.Errorf("census of level %d holds %q, or is not private", e.Level, got)
		}
	}
	side := f.Path + ".warmdump"
	if files := must(os.ReadDir(side)); len(files) != 3 || must(os.Stat(side)).Mode()&0o077 != 0 {
		t.Errorf("want a private directory of three censuses, got %v", files)
	}
}

func TestCensusFollowsItsLine(t *testing.T) {
	f := newFile(t, "")
	record(t, f, "a", 0, day(1))
	for content, kept := range map[string]bool{
		"a 0 Mon Jun  1 23:00:00 2026 +0000\n": true,
		"a 0 Tue Jun  2 01:00:00 2026 +0200\n": true,
		stockLine("a", 0, day(2)):              false,
		stockLine("a", 1, day(1)):              false,
		stockLine("b", 0, day(1)):              false,
	} {
		overwrite(t, f, content)
		if e := read(t, f).Entries[0]; (e.Census != "") != kept {
			t.Errorf("%q has census %q", content, e.Census)
		}
	}
}

func TestBaseIsNeverLate(t *testing.T) {
	for zone, change := range map[string]time.Time{
		"Europe/Berlin":       time.Date(2026, 10, 25, 1, 0, 0, 0, time.UTC),
		"America/New_York":    time.Date(2026, 11, 1, 6, 0, 0, 0, time.UTC),
		"America/Los_Angeles": time.Date(2026, 3, 8, 10, 0, 0, 0, time.UTC),
		"Australia/Lord_Howe": time.Date(2026, 4, 4, 15, 0, 0, 0, time.UTC),
	} {
		f := newFile(t, "")
		f.Zone = must(time.LoadLocation(zone))
		for step := -4; step <= 4; step++ {
			date := change.Add(time.Duration(step) * 25 * time.Minute)
			text := date.In(f.Zone).Format(time.ANSIC)
			if got := must(ParseDate(text, f.Zone)); got.After(date) || got.Format(time.ANSIC) != text {
				t.Errorf("%s: the stock line for %v reads as %v", zone, date, got)
			}
			record(t, f, "a", 0, date)
			for _, reader := range []File{f, {f.Path, time.FixedZone("west", -11*3600)}} {
				if got := read(t, reader).Entries[0].Date; !got.Equal(date) {
					t.Errorf("%s: recorded %v, read %v", zone, date, got)
				}
			}
		}
	}
}

// stockUpdate adds a line as the BSDs' dump does: it opens the file, waits for
// the lock, and rewrites in place.
func stockUpdate(path, line string) error {
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	content := append(must(io.ReadAll(file)), line...)
	_, err := file.WriteAt(content, 0)
	return errors.Join(err, file.Truncate(int64(len(content))), file.Close())
}

func TestConcurrentWritersLoseNoLine(t *testing.T) {
	const writers, each = 8, 6
	f := newFile(t, "")
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for i := range each {
				name := fmt.Sprintf("/dev/da%dp%d", writer, i)
				if writer%3 != 0 {
					record(t, f, name, 0, day(1))
				} else if err := stockUpdate(f.Path, stockLine(name, 0, day(1))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if table := read(t, f); len(table.Latest()) != writers*each || table.Unreadable != nil {
		t.Errorf("lines were lost:\n%s", contents(f.Path))
	}
}

func TestWaitForLockEndsWithContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, lock := range map[string]func(fd uintptr) error{
		"flock": func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_EX) },
		"fcntl": func(fd uintptr) error { return unix.FcntlFlock(fd, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) },
	} {
		f := newFile(t, "")
		holder := must(os.OpenFile(f.Path, os.O_RDWR, 0))
		check(t, lock(holder.Fd()))
		if _, err := f.Read(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("read under another's %s: %v", name, err)
		}
		holder.Close()
	}
}

func TestCrashInMidUpdate(t *testing.T) {
	few := stockLine("a", 0, day(9)) + stockLine("b", 0, day(2))
	many := stockLine("a", 0, day(1)) + stockLine("a", 1, day(3)) + stockLine("b", 0, day(2))
	for _, change := range []update{{[]byte(few), []byte(many)}, {[]byte(many), []byte(few)}} {
		before := read(t, newFile(t, string(change.Before)))
		after := read(t, newFile(t, string(change.After)))
		f := newFile(t, "")
		check(t, sidecar(f.Path+".warmdump").save(journalName, change.encode))
		written := change.padded()
		old := make([]byte, len(written))
		copy(old, change.Before)
		for cut := 0; cut <= len(written); cut += 3 {
			for _, torn := range []string{
				string(written[:cut]) + string(change.Before[min(cut, len(change.Before)):]),
				string(old[:cut]) + string(written[cut:]),
			} {
				overwrite(t, f, torn)
				if got := read(t, f); !cmp.Equal(got, before) && !cmp.Equal(got, after) {
					t.Fatalf("%q reads as %v", torn, got)
				}
			}
		}
		later := few + stockLine("c", 0, day(4))
		overwrite(t, f, later)
		record(t, f, "d", 0, day(5))
		if got := contents(f.Path); got != later+stockLine("d", 0, day(5)) {
			t.Errorf("an old journal undid a later change:\n%s", got)
		}
	}
}

// fullDisk is a file that cannot grow beyond size.
type fullDisk struct {
	*os.File
	size int
}

func (d fullDisk) WriteAt(p []byte, off int64) (int, error) {
	n, err := d.File.WriteAt(p[:min(len(p), d.size)], off)
	if n < len(p) {
		err = unix.ENOSPC
	}
	return n, err
}

func TestFailedUpdatePutsTheOldLinesBack(t *testing.T) {
	before := stockLine("b", 0, day(2))
	f := newFile(t, before)
	file := must(os.OpenFile(f.Path, os.O_RDWR, 0))
	defer file.Close()
	err := update{[]byte(before), []byte(stockLine("a", 0, day(1)) + before)}.apply(fullDisk{file, len(before) + 9})
	if got := contents(f.Path); !errors.Is(err, unix.ENOSPC) || got != before {
		t.Errorf("got %v and %q", err, got)
	}
}

func TestRecordWithoutTheDirectoryOnlyWarns(t *testing.T) {
	f := newFile(t, "")
	overwrite(t, File{Path: f.Path + ".warmdump"}, "in the way")
	warnings := 0
	d := dumpOf(t, f, "a", 0, day(1))
	d.Warn = func(error) { warnings++ }
	err := f.Record(t.Context(), d)
	if got := contents(f.Path); err != nil || warnings != 1 || got != stockLine("a", 0, day(1)) {
		t.Errorf("got %v, %d warnings and %q", err, warnings, got)
	}
}

func TestCheckRecord(t *testing.T) {
	dir := t.TempDir()
	fifo, absent := filepath.Join(dir, "fifo"), filepath.Join(dir, "absent")
	check(t, unix.Mkfifo(fifo, 0o600))
	for _, c := range []struct{ path, name, want string }{
		{absent, "a", "<nil>"},
		{absent, "a b", "cannot hold"},
		{absent, "#a", "cannot hold"},
		{filepath.Join(absent, "dates"), "a", "no such file"},
		{dir, "a", "is a directory"},
		{fifo, "a", "not a regular file"},
		{newFile(t, "\x01\x00\x00\x00archive").Path, "a", "not a dumpdates file"},
	} {
		if got := fmt.Sprint(File{c.path, time.UTC}.CheckRecord(t.Context(), c.name)); !strings.Contains(got, c.want) {
			t.Errorf("%s, %q: got %s, want %s", c.path, c.name, got, c.want)
		}
	}
	if files := must(os.ReadDir(dir)); len(files) != 1 {
		t.Errorf("the check left files: %v", files)
	}
}

// FuzzUpdate checks that an update adds its line, and changes the meaning of no other name's line.
func FuzzUpdate(f *testing.F) {
	f.Add([]byte(stockLine("a", 0, day(1)) + stockLine("new", 3, day(2))))
	f.Add([]byte("\ufeffa\t1 Mon Jun 1 23:00:00 2026 -0330\r\n\n#\nnew x\x00"))
	added := must(entryFor("new", 1, day(5)))
	f.Fuzz(func(t *testing.T, content []byte) {
		meaning := func(lines []line) (entries []string) {
			for _, l := range lines {
				if l.kind == entryLine && l.name != "new" {
					entries = append(entries, fmt.Sprint(l.name, l.level, l.date.earliest(time.UTC).Unix()))
				}
			}
			return entries
		}
		updated := render(replace(parse(content), added, 0))
		want, got := meaning(parse(content)), meaning(parse(updated))
		if !cmp.Equal(want, got) || !strings.Contains(string(updated), added.text+"\n") {
			t.Errorf("%q became %q", content, updated)
		}
	})
}
