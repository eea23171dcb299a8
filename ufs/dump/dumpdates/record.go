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
	// Base is the dump that this one builds on. It is nil for a full dump, whatever its level.
	Base        *Entry
	WriteCensus func(io.Writer) error
	// Publish must put the archive in place and call record. If record fails, it must put the older archive back.
	Publish func(record func() error) error
	// Replaces says that Publish will overwrite an older archive.
	Replaces bool
	// Warn is called if the directory beside the file cannot be written. That is not a failure, because members of the
	// group operator may write the file but not the directory that holds it.
	Warn func(error)
}

// CheckRecord checks that Record could write a line for the name. It changes nothing.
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

// Record publishes a dump and adds its line, both under the file's lock. It removes all the name's lines above the
// base's level, so that the remaining ones describe the dump's chain.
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
	// If the dump is killed between publishing and recording, this note tells the next dump.
	pending := noteFor(unrecordedNote, added, d.Entry)
	if d.Replaces {
		pending.kind = replacingNote
	}
	if !slices.Contains(file.side.notes(), pending) {
		_ = file.side.touch(pending.fileName()) // If this fails, saving the census will fail too, and warn.
		defer file.side.remove(pending.fileName())
	}
	return d.Publish(func() error {
		if err := file.add(added, baseLevel, &d); err != nil {
			return fmt.Errorf("updating %s: %w", f.Path, err)
		}
		return nil
	})
}

// NoteUnrecorded leaves a note of a dump that is about to be published but will not be recorded, so that later dumps are
// ranked after it. The dumpdates file itself does not change.
func (f File) NoteUnrecorded(e Entry) error {
	l, err := entryFor(e.Name, e.Level, e.Date.In(f.Zone))
	if err != nil {
		return err
	}
	side, newNote := sidecarOf(f.Path), noteFor(unrecordedNote, l, e)
	if err := side.touch(newNote.fileName()); err != nil {
		return err
	}
	for _, n := range side.notes() {
		if n.kind == newNote.kind && n.nameHash == newNote.nameHash && n.Compare(newNote.Origin) < 0 {
			side.remove(n.fileName())
		}
	}
	return nil
}

// add saves the dump's census, writes its line to the file, and removes the notes that are then stale.
func (f *lockedFile) add(added line, baseLevel int, d *Dump) error {
	lines := replace(f.lines, added, baseLevel)
	change := update{Before: f.raw, After: render(lines)}
	newNote := noteFor(censusNote, added, d.Entry)
	older := f.side.notes()
	saveErr := f.side.save(newNote.fileName(), d.WriteCensus)
	if err := cmp.Or(saveErr, f.side.save(journalName, change.encode)); err != nil {
		d.Warn(err)
	}
	if err := change.apply(f); err != nil {
		if !slices.Contains(older, newNote) {
			f.side.remove(newNote.fileName())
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
			stale = n.nameHash == newNote.nameHash
		case n.belongsTo(added):
			stale = n != newNote || saveErr != nil
		case n.nameHash == newNote.nameHash:
			stale = !slices.ContainsFunc(lines, n.belongsTo)
		default: // Table.LatestCensus uses another name's census for as long as that name has any line.
			stale = !named[n.nameHash]
		}
		if stale {
			f.side.remove(n.fileName())
		}
	}
	return nil
}

// replace removes the lines of added's name above baseLevel. It puts added in place of the first, or else at the end.
func replace(lines []line, added line, baseLevel int) []line {
	superseded := func(l line) bool { return l.kind == entryLine && l.name == added.name && l.level > baseLevel }
	first := slices.IndexFunc(lines, superseded)
	if first < 0 {
		return append(lines, added)
	}
	return slices.Insert(slices.DeleteFunc(lines, superseded), first, added)
}
