package restore

import (
	"maps"
	"slices"

	"github.com/warmdump/warmdump/ufs"
)

// noteLosses takes in what archive i, which has been read to its end, lists as lost.
// A newer dump may have made that good.
func (c *chain) noteLosses(i int) {
	for _, ino := range c.archives[i].reader.Lost {
		if c.current(i, ino) {
			c.lost[ino] = true
		}
	}
}

// reportLosses names what the dumps could not read. restored says which of the
// tree's links have a file.
func (c *chain) reportLosses(t *tree, restored []bool) {
	const olderCopy = "%s: dump could not read it, so this is an older copy"
	for _, ino := range slices.Sorted(maps.Keys(c.lost)) {
		index, links := t.linksOf(ino)
		if d := t.byIno[ino]; d != nil && d.placed {
			c.problem(olderCopy, d.place())
		} else if len(links) == 0 && len(t.dirs) > 0 && t.dirs[0].whole {
			c.problem("inode %d: is lost: dump could not read it, and no name leads to it", ino)
		}
		for _, l := range links {
			if restored[index] {
				c.problem(olderCopy, l.place())
			} else {
				c.problem("%s: is lost: dump could not read inode %d", l.place(), ino)
			}
		}
	}
}

// reportAbsent accounts for each other name that has no file.
func (c *chain) reportAbsent(t *tree, restored []bool) {
	top := c.archives[0]
	for i, l := range t.links {
		if restored[i] || c.lost[l.ino] {
			continue
		}
		inUse := top.reader.InUse.Has(l.ino)
		isDir := l.dir.entries[l.entry].kind == ufs.TypeDir.EntryType()
		switch {
		case c.gone[l.ino]:
			c.tallyNote(goneNote, l.place())
		case c.promised(l.ino):
			c.problem("%s: is lost: inode %d is missing from the archive", l.place(), l.ino)
		case inUse && !c.complete():
			c.tallyNote("not in the archives given", l.place())
		case inUse && top.hasLineage() && top.Inherited.Covers(l.ino):
			// An incremental that went by a date alone can miss what its base never had.
			c.tallyProblem("in none of the archives, though not under nodump", l.place())
		case top.ListsLosses && top.hasLineage() && top.Inherited.Covers(l.ino):
			c.tallyNote("a name without a file on the volume, which was in use or had crashed", l.place())
		case inUse || top.ListsLosses || isDir && top.isStock(): // stock dump takes a nodump directory out of the map
			c.tallyNote(leftOutNote, l.place())
		default:
			c.problem("%s: is lost: it names inode %d, which was free", l.place(), l.ino)
		}
	}
}

const (
	leftOutNote = "left out of the dump, as by the nodump flag"
	goneNote    = "deleted while the dump ran, and left out"
	cutNote     = "truncated while the dump read it"
)

// promised reports whether the maps say, or may have said, that the chain has an inode's final copy.
func (c *chain) promised(ino ufs.Ino) bool {
	for i, a := range c.archives {
		if a.reader.Dumped == nil || a.reader.Dumped.Has(ino) && c.current(i, ino) {
			return true
		}
	}
	return false
}
