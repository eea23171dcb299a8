// Package dumpdates reads and updates the file in which dump(8) records when each volume was last dumped at each
// level. The stock dump can use the same file.
//
// A line holds a name, a level and a local time with no zone. A private directory beside the file, PATH.warmdump, holds
// the rest: each dump's exact time, its census, the ID of its archive and when it ran, and a journal while an update
// is in progress. Dumps work without that directory, by the dates alone.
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
	Zone *time.Location // The file's dates are written in this zone.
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

// table combines the file's lines with what the sidecar knows about them.
func (f File) table(lines []line, side sidecar) (table Table) {
	notes := side.notes()
	for _, n := range notes {
		run := Run{NameHash: n.nameHash, Date: time.Unix(n.unix, 0), Origin: n.Origin}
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
				return n.kind == replacingNote && n.level <= e.Level && e.origin().Compare(n.Origin) <= 0 && e.ID != n.ID && n.nameHash == hashName(e.Name)
			})
			table.Entries = append(table.Entries, e)
		case unreadableLine:
			table.Unreadable = append(table.Unreadable, UnreadableLine{i + 1, l.text})
		}
	}
	return table
}
