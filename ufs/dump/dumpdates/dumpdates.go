// Package dumpdates reads and updates the file in which dump(8) records when
// each volume was last dumped at each level, sharing it with the stock dump.
//
// A line is a name, a level and a local time with no zone. What a line cannot
// hold is kept in a private directory beside the file, PATH.warmdump: the exact
// time, the dump's census, and a journal for the length of an update. The file
// alone is enough to dump by.
package dumpdates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Entry is one recorded dump.
type Entry struct {
	Name   string
	Level  int
	Date   time.Time
	Census string // the path of its census; empty if it has none
}

// Problem is a line that could not be read. Updates keep it.
type Problem struct {
	Line int
	Text string
}

// Table is what a file held when it was read.
type Table struct {
	Entries    []Entry
	Unreadable []Problem
}

// Base returns the dump that an incremental builds on: the latest of that name
// at a lower level.
func (t Table) Base(name string, level int) (base Entry, found bool) {
	for _, e := range t.Entries {
		if e.Name == name && e.Level < level && e.Date.Unix() > 0 && (!found || byAge(e, base) > 0) {
			base, found = e, true
		}
	}
	return base, found
}

// Latest returns each name's latest dump, by name.
func (t Table) Latest() []Entry {
	sorted := slices.SortedFunc(slices.Values(t.Entries), func(a, b Entry) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), byAge(b, a))
	})
	return slices.CompactFunc(sorted, func(a, b Entry) bool { return a.Name == b.Name })
}

// byAge orders dumps from old to new. Dumps of an idle volume share a date, and
// then the higher level came later.
func byAge(a, b Entry) int {
	return cmp.Or(a.Date.Compare(b.Date), cmp.Compare(a.Level, b.Level))
}

// File is a dumpdates file, which need not exist yet.
type File struct {
	Path string
	Zone *time.Location // in which its dates are written
}

// Read returns the file's entries.
func (f File) Read(ctx context.Context) (Table, error) {
	if f.Path == os.DevNull {
		return Table{}, nil
	}
	file, err := openLocked(ctx, f.Path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return Table{}, nil
	} else if err != nil {
		return Table{}, err
	}
	defer file.Close()

	var table Table
	censuses := file.side.censuses()
	for i, l := range file.lines {
		switch l.kind {
		case entryLine:
			entry := Entry{Name: l.name, Level: l.level, Date: l.date.earliest(f.Zone)}
			if c, ok := censusOf(l, censuses); ok {
				entry.Date, entry.Census = time.Unix(c.unix, 0).In(f.Zone), file.side.path(c.fileName())
			}
			table.Entries = append(table.Entries, entry)
		case unreadableLine:
			table.Unreadable = append(table.Unreadable, Problem{i + 1, l.text})
		}
	}
	return table, nil
}

// CheckRecord tells, without changing anything, whether Record could write a
// line for the name.
func (f File) CheckRecord(ctx context.Context, name string) error {
	if _, err := entryFor(name, 0, time.Unix(0, 0)); err != nil {
		return err
	}
	file, err := openLocked(ctx, f.Path, os.O_RDWR)
	if err == nil {
		return file.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		if err = unix.Access(filepath.Dir(f.Path), unix.W_OK|unix.X_OK); err != nil {
			return &fs.PathError{Op: "create", Path: f.Path, Err: err}
		}
	}
	return err
}

// Record sets the line for e's name and level, and removes the name's lines of
// higher levels, which built on a dump that e supersedes.
//
// Members of the group operator may write the file but not its directory. Like
// any trouble with the directory beside the file, that is only a warning.
func (f File) Record(ctx context.Context, e Entry, writeCensus func(io.Writer) error, warn func(error)) error {
	added, err := entryFor(e.Name, e.Level, e.Date.In(f.Zone))
	if err != nil {
		return err
	}
	file, err := openLocked(ctx, f.Path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	defer file.Close()

	lines := replace(file.lines, added)
	change := update{Before: file.raw, After: render(lines)}
	fresh := censusFor(added, e.Date)
	saveErr := file.side.save(fresh.fileName(), writeCensus)
	if err := cmp.Or(saveErr, file.side.save(journalName, change.encode)); err != nil {
		warn(err)
	}
	if err := change.apply(file); err != nil {
		return fmt.Errorf("updating %s: %w", f.Path, err)
	}
	file.side.remove(journalName)

	stale := slices.DeleteFunc(file.side.censuses(), func(c census) bool {
		if c.belongsTo(added) {
			return c == fresh && saveErr == nil
		}
		return slices.ContainsFunc(lines, c.belongsTo)
	})
	for _, c := range stale {
		file.side.remove(c.fileName())
	}
	return nil
}

// replace puts added where the first line that it supersedes was, or at the end.
func replace(lines []line, added line) []line {
	superseded := func(l line) bool {
		return l.kind == entryLine && l.name == added.name && l.level >= added.level
	}
	first := slices.IndexFunc(lines, superseded)
	if first < 0 {
		return append(lines, added)
	}
	return slices.Insert(slices.DeleteFunc(lines, superseded), first, added)
}
