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
	"time"

	"golang.org/x/sys/unix"
)

// ErrBaseReplaced means that an incremental no longer belongs to the recorded chain.
var ErrBaseReplaced = errors.New("another dump has replaced the one that this one builds on; run it again")

// Dump is a dump whose archive is written, and is ready to be published.
type Dump struct {
	Entry
	// Base is what it builds on. It is nil for a full dump, whatever its level.
	Base        *Entry
	WriteCensus func(io.Writer) error
	// Publish puts the archive in place, calls record, and takes the archive back
	// if that fails. Replaces says that it will write over an older archive.
	Publish  func(record func() error) error
	Replaces bool
	// Warn is told of trouble with the directory beside the file. Members of the
	// group operator may write the file but not its directory, so that is no failure.
	Warn func(error)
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

// Record publishes a dump and adds its line, both under the file's lock. The name
// then has just the lines of the dump's chain: it loses all those above the base.
func (f File) Record(ctx context.Context, d Dump) error {
	added, err := entryFor(d.Name, d.Level, d.Date.In(f.Zone))
	if err != nil {
		return err
	}
	file, err := openLocked(ctx, f.Path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	defer file.Close()

	baseLevel := -1
	if b := d.Base; b != nil {
		baseLevel = b.Level
		if !slices.ContainsFunc(f.table(file.lines, file.side).Entries, func(e Entry) bool {
			return e.Name == b.Name && e.Level == b.Level && e.Date.Equal(b.Date) && e.ID == b.ID && !e.InDoubt
		}) {
			return ErrBaseReplaced
		}
	}
	// A kill between publishing and recording must leave a sign for the next dump.
	pending := noteFor(unrecordedNote, added, d.Entry)
	if d.Replaces {
		pending.kind = replacingNote
	}
	if !slices.Contains(file.side.notes(), pending) {
		_ = file.side.touch(pending.fileName()) // saving the census meets the same trouble, and tells of it
		defer file.side.remove(pending.fileName())
	}
	return d.Publish(func() error {
		if err := file.add(added, baseLevel, &d); err != nil {
			return fmt.Errorf("updating %s: %w", f.Path, err)
		}
		return nil
	})
}

// NoteUnrecorded remembers a dump that is about to be published and will not be
// recorded, so that later ones are ranked after it. The file itself stays as it is.
func (f File) NoteUnrecorded(e Entry) error {
	l, err := entryFor(e.Name, e.Level, e.Date.In(f.Zone))
	if err != nil {
		return err
	}
	side, fresh := sidecarOf(f.Path), noteFor(unrecordedNote, l, e)
	if err := side.touch(fresh.fileName()); err != nil {
		return err
	}
	for _, n := range side.notes() {
		if n.kind == fresh.kind && n.name == fresh.name && n.Compare(fresh.Origin) < 0 {
			side.remove(n.fileName())
		}
	}
	return nil
}

func (f *lockedFile) add(added line, baseLevel int, d *Dump) error {
	lines := replace(f.lines, added, baseLevel)
	change := update{Before: f.raw, After: render(lines)}
	fresh := noteFor(censusNote, added, d.Entry)
	older := f.side.notes()
	saveErr := f.side.save(fresh.fileName(), d.WriteCensus)
	if err := cmp.Or(saveErr, f.side.save(journalName, change.encode)); err != nil {
		d.Warn(err)
	}
	if err := change.apply(f); err != nil {
		if !slices.Contains(older, fresh) {
			f.side.remove(fresh.fileName())
		}
		return err
	}
	f.side.remove(journalName)

	named := map[uint64]bool{}
	for _, l := range lines {
		named[hashName(l.name)] = true
	}
	for _, n := range older {
		var stale bool
		switch {
		case n.kind != censusNote:
			stale = n.name == fresh.name
		case n.belongsTo(added):
			stale = n != fresh || saveErr != nil
		case n.name == fresh.name:
			stale = !slices.ContainsFunc(lines, n.belongsTo)
		default: // while another name has lines, even a census that has lost its own is a witness
			stale = !named[n.name]
		}
		if stale {
			f.side.remove(n.fileName())
		}
	}
	return nil
}

// replace puts added where the first line that it supersedes was, or at the end.
func replace(lines []line, added line, baseLevel int) []line {
	superseded := func(l line) bool { return l.kind == entryLine && l.name == added.name && l.level > baseLevel }
	first := slices.IndexFunc(lines, superseded)
	if first < 0 {
		return append(lines, added)
	}
	return slices.Insert(slices.DeleteFunc(lines, superseded), first, added)
}
