// Package dumpdates reads and updates the file in which dump(8) records when
// each volume was last dumped at each level, sharing it with the stock dump.
//
// A line is a name, a level and a local time with no zone. What a line cannot
// hold is kept in a private directory beside the file, PATH.warmdump: the exact
// time, the dump's census, which archive it made and when, and a journal for the
// length of an update. The file alone is enough to dump by.
package dumpdates

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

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
		return f.table(nil, sidecarOf(f.Path)), nil
	} else if err != nil {
		return Table{}, err
	}
	defer file.Close()
	return f.table(file.lines, file.side), nil
}

func (f File) table(lines []line, side sidecar) (table Table) {
	notes := side.notes()
	for _, n := range notes {
		run := Run{NameHash: n.name, Date: time.Unix(n.unix, 0), Origin: n.Origin}
		if n.kind == censusNote {
			run.Census = side.path(n.fileName())
		}
		table.Runs = append(table.Runs, run)
	}
	for i, l := range lines {
		switch l.kind {
		case entryLine:
			e := Entry{Name: l.name, Level: l.level, Date: l.date.earliest(f.Zone)}
			if c, ok := censusOf(l, notes); ok {
				e.Date, e.Census, e.Origin = time.Unix(c.unix, 0).In(f.Zone), side.path(c.fileName()), c.Origin
			}
			e.InDoubt = slices.ContainsFunc(notes, func(n note) bool {
				return n.kind == replacingNote && n.level <= e.Level && e.origin().Compare(n.Origin) <= 0 && e.ID != n.ID && n.name == hashName(e.Name)
			})
			table.Entries = append(table.Entries, e)
		case unreadableLine:
			table.Unreadable = append(table.Unreadable, Problem{i + 1, l.text})
		}
	}
	return table
}
