package restore

import (
	"context"
	"fmt"
	"slices"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
)

// Verify reads every archive to its end, and checks that they form a chain in which every name leads to a file. A
// single incremental may be verified without its base. Given a source, Verify also compares the final state with that
// volume. Verdicts and differences go to print, and faults in the archives to o.Log.
func Verify(ctx context.Context, o Options, source *Reference, print func(string)) error {
	c, err := openChain(ctx, o)
	if err != nil {
		return err
	}
	defer c.close()
	c.reportChain(source == nil)
	archived := c.readInventory(ctx, source != nil)
	for _, a := range c.unused {
		if !a.hasStart() {
			c.problem("%v", a.lacksStart())
			continue
		}
		for c.startReading(ctx, a); a.advance() != nil; {
			if a.reader.Skip(); a.file.Loss != nil && ctx.Err() == nil {
				c.problem("%s: inode %d: %v", a.name(), a.file.Ino, a.file.Loss)
			}
		}
		for _, ino := range a.reader.Lost {
			c.problem("%s: inode %d: dump could not read it", a.name(), ino)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, a := range slices.Backward(slices.Concat(c.unused, c.archives)) {
		if a.hasStart() {
			print(display.Text(a.verdict()))
		}
	}
	if source != nil && c.complete() && len(archived.dirs) > 0 {
		if err := c.compare(ctx, archived, source, print); err != nil {
			return err
		}
	}
	return c.finish()
}

// readInventory reads the chain to its end. It summarises the files only if withFiles is set.
func (c *chain) readInventory(ctx context.Context, withFiles bool) inventory {
	inv := inventory{tree: c.readTree(ctx, nil)}
	if withFiles {
		inv.files = make([]summary, len(inv.links))
	}
	for f := range c.files(ctx, inv.tree) {
		sum, target := readContents(f.reader, f.File, withFiles)
		if f.Deleted {
			continue
		}
		if f.Mode.Type() == ufs.TypeSymlink && f.Loss == nil {
			f.Loss = target.check(f.Size)
		}
		if withFiles {
			inv.files[f.index] = summarise(f.File, sum)
		}
	}
	return inv
}

func (a *archive) verdict() string {
	verdict := "the checksum is right"
	if a.reader.Faults() > 0 {
		verdict = "DAMAGED"
	} else if lost := a.inodesUnreadable + len(a.reader.Lost); lost > 0 {
		verdict = "NOT WHOLE: the checksum is right, but dump could not read " + counted(lost, "file", "files")
	} else if !a.reader.Sealed() {
		verdict = "the structure is sound; a stock dump has no checksum, so its contents are not checked"
	}
	origin := a.origin()
	if a.Made != 0 {
		origin += " (made " + date(a.Made.Time()) + ")"
	}
	return fmt.Sprintf("%s: level %d of %s, %s, %s on %s: %s", a.name(), a.Level, origin, date(a.Date),
		counted(a.inodesRead, "inode", "inodes"), counted(len(a.volumes), "volume", "volumes"), verdict)
}
