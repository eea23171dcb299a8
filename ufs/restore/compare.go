package restore

import (
	"bytes"
	"context"
	"fmt"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
)

// comparison walks the final state of a chain and a volume side by side.
type comparison struct {
	*report
	print            func(string)
	archived         inventory
	volume           *volumeInventory
	mayHoldOldCopies bool // A chain of several archives may hold an old copy of a nodump file.

	same, changed, wrong, excluded int
	related                        bool // related says that some path below the root has the same inode on both sides.
}

func (c *chain) compare(ctx context.Context, archived inventory, source *Reference, print func(string)) error {
	v, err := source.read(ctx, c.top().Date, c.report)
	if err != nil || len(v.dirs) == 0 {
		return err
	}
	walk := &comparison{report: c.report, print: print, archived: archived, volume: v, mayHoldOldCopies: len(c.archives) > 1}
	walk.comparePath(treePath{}, ufs.RootIno, ufs.RootIno, false)
	if !walk.related && len(archived.dirs[0].entries) > 0 {
		c.problem("%s: has no file in common with the archives, so it is hardly their volume", source.Name)
	}
	line := fmt.Sprintf("%s: %s the same, %d changed since the dump, %d wrong or missing",
		source.Name, counted(walk.same, "path", "paths"), walk.changed, walk.wrong)
	if walk.excluded > 0 {
		line += fmt.Sprintf(", %d not dumped on purpose", walk.excluded)
	}
	print(display.Text(line))
	return nil
}

// comparePath compares the inodes that a path names in the archives and on the volume, where 0 means none. If the
// path's directory has changed since the dump, that explains a name that was added, removed or given to another inode.
func (c *comparison) comparePath(at treePath, archivedIno, volumeIno ufs.Ino, dirChanged bool) {
	var was, is summary
	if archivedIno != 0 {
		was = c.archived.summaryOf(archivedIno)
	}
	if volumeIno != 0 {
		is = c.volume.summaryOf(volumeIno)
	}
	if c.volume.volatile.Has(volumeIno) {
		was.size, was.contents = is.size, is.contents
	}
	c.related = c.related || at.dir != nil && archivedIno == volumeIno
	changed := dirChanged && archivedIno != volumeIno || c.volume.changed.Has(volumeIno)
	switch {
	case was.mode == 0 && is.mode == 0: // The name has no file on either side.
	case was == is && archivedIno == volumeIno:
		c.same++
	case c.volume.excluded.Has(volumeIno) && (was.mode == 0 || c.mayHoldOldCopies):
		c.excluded++
	case was.mode == 0:
		c.differ(at, changed, "added", "missing", "is on the volume, but not in the archives")
	case is.mode == 0:
		c.differ(at, changed, "removed", "wrong", "is in the archives, but not on the volume")
	case was == is:
		c.differ(at, changed, "changed", "wrong", "differs in its inode number")
	default:
		c.differ(at, changed, "changed", "wrong", "differs in "+was.differences(is))
	}
	c.compareEntries(c.archived.byIno[archivedIno], c.volume.byIno[volumeIno], changed)
}

// differ prints a difference. It is a problem unless a change since the dump explains it.
func (c *comparison) differ(at treePath, changed bool, label, labelIfUnexplained, how string) {
	if changed {
		c.changed++
	} else {
		c.wrong++
		c.problems.Add(1)
		label = labelIfUnexplained
	}
	c.print(display.Text(fmt.Sprintf("%-7s %s: %s", label, at, how)))
}

// compareEntries walks the sorted entries of two directories in step. Either directory may be nil.
func (c *comparison) compareEntries(archived, volume *directory, dirChanged bool) {
	var was, is []entry
	if archived != nil {
		was = archived.entries
	}
	if volume != nil {
		is = volume.entries
	}
	for len(was) > 0 || len(is) > 0 {
		order := len(is) - len(was) // If one side has run out, the other comes next.
		if len(was) > 0 && len(is) > 0 {
			order = bytes.Compare(archived.nameOf(was[0]), volume.nameOf(is[0]))
		}
		var at treePath
		var archivedIno, volumeIno ufs.Ino
		if order <= 0 {
			at, archivedIno, was = treePath{archived, string(archived.nameOf(was[0]))}, was[0].ino, was[1:]
		}
		if order >= 0 {
			at, volumeIno, is = treePath{volume, string(volume.nameOf(is[0]))}, is[0].ino, is[1:]
		}
		c.comparePath(at, archivedIno, volumeIno, dirChanged)
	}
}
