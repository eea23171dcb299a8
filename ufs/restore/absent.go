package restore

import (
	"maps"
	"slices"

	"github.com/warmdump/warmdump/ufs"
)

const goneNote = "deleted while the dump ran, and left out"

// reportLosses names the inodes that the dumps could not read. restored tells which of t.links have a file.
func (c *chain) reportLosses(t *tree, restored []bool) {
	const olderCopy = "%s: dump could not read it, so this is an older copy"
	for _, ino := range slices.Sorted(maps.Keys(c.lost)) {
		index, links := t.linksOf(ino)
		if d := t.byIno[ino]; d != nil && d.inTree {
			c.problem(olderCopy, d.path())
		} else if len(links) == 0 && len(t.dirs) > 0 && t.dirs[0].selected {
			c.problem("inode %d: is lost: dump could not read it, and no name leads to it", ino)
		}
		for _, l := range links {
			if restored[index] {
				c.problem(olderCopy, l.path())
			} else {
				c.problem("%s: is lost: dump could not read inode %d", l.path(), ino)
			}
		}
	}
}

// reportAbsent explains each remaining name that has no file, and decides whether its absence is a problem.
func (c *chain) reportAbsent(t *tree, restored []bool) {
	top := c.top()
	for i, l := range t.links {
		if restored[i] || c.lost[l.ino] {
			continue
		}
		inUse := top.reader.InUse.Has(l.ino)
		isDir := l.dir.entries[l.entry].kind == ufs.TypeDir.EntryType()
		knownNotNoDump := top.hasLineage() && top.Inherited.Covers(l.ino)
		switch {
		case c.gone[l.ino]:
			c.groupNote(goneNote, l.path())
		case c.listedAsDumped(l.ino):
			c.problem("%s: is lost: inode %d is missing from the archive", l.path(), l.ino)
		case inUse && !c.complete():
			c.groupNote("not in the archives given", l.path())
		case inUse && knownNotNoDump:
			// An incremental that knew only its base's date can omit a file that the base never had.
			c.groupProblem("in none of the archives, though not under nodump", l.path())
		case top.ListsLosses && knownNotNoDump:
			c.groupNote("a name without a file on the volume, which was in use or had crashed", l.path())
		case inUse || top.ListsLosses || isDir && top.isStock(): // The stock dump marks a nodump directory as free.
			c.groupNote("left out of the dump, as by the nodump flag", l.path())
		default:
			c.problem("%s: is lost: it names inode %d, which was free", l.path(), l.ino)
		}
	}
}

// listedAsDumped reports whether an archive's map lists an inode's final copy. A lost map may have listed any inode.
func (c *chain) listedAsDumped(ino ufs.Ino) bool {
	for i, a := range c.archives {
		if a.reader.Dumped == nil || a.reader.Dumped.Has(ino) && c.isFinal(i, ino) {
			return true
		}
	}
	return false
}
