package restore

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// maxFaultLines is how many faults of one archive are logged.
const maxFaultLines = 20

// start reads an archive's maps.
func (c *chain) start(ctx context.Context, a *archive) {
	faults := 0
	a.reader = tape.NewReader(ctx, a.volumes, func(err error) {
		if faults++; faults <= maxFaultLines {
			c.note("%v", err)
		} else if faults == maxFaultLines+1 {
			c.note("%s: has more faults than these", a.name())
		}
		c.countProblem()
	})
}

func (a *archive) advance() *tape.File {
	last := a.next
	if a.next = a.reader.Next(); a.next != nil {
		a.inodes++
	}
	if last != nil && errors.Is(last.Loss, tape.ErrUnreadable) {
		a.losses++
	}
	return a.next
}

// advance steps to the next inode of archive i of the chain, and sums up those that
// the newest archive inherits.
func (c *chain) advance(i int) *tape.File {
	f := c.archives[i].advance()
	if f != nil && i > 0 && c.archives[0].Inherited.Covers(f.Ino) && c.current(i, f.Ino) {
		c.inherited += tape.Fingerprint(&f.Attr)
	}
	return f
}

// checkInherited fails a chain that is joined by a date somewhere, and whose older
// archives do not hold what the newest dump saw. Links by identity need no such check.
func (c *chain) checkInherited() {
	top := c.archives[0]
	if !top.hasLineage() || !c.complete() || c.inherited == top.Inherited.Sum || c.failsForDamage() {
		return
	}
	for i, base := range c.archives[1:] {
		if a := c.archives[i]; a.BaseID == 0 || a.BaseID != base.ID {
			c.problem("some files are not as they were when %s was made: %s builds on %s by its date alone, and the volume was rolled back, a clock was wrong, or a change was missed",
				top.name(), a.name(), base.name())
			return
		}
	}
}

// failsForDamage reports whether a plainer cause for wrong files has been told.
// A loss outside the chosen paths has not been, so it excuses nothing.
func (c *chain) failsForDamage() bool {
	return len(c.lost) > 0 && c.anyProblem() || slices.ContainsFunc(c.archives, func(a *archive) bool { return a.reader.Faults() > 0 })
}

// current reports whether archive i's copy of an inode is the final one: no
// newer dump has taken the inode, or found it free.
func (c *chain) current(i int, ino ufs.Ino) bool {
	for _, newer := range c.archives[:i] {
		if r := newer.reader; r.Dumped.Has(ino) || r.InUse != nil && !r.InUse.Has(ino) {
			return false
		}
	}
	return true
}

// readTree reads every archive up to its first file, and returns the selected part of the final tree.
func (c *chain) readTree(ctx context.Context, paths []string) *tree {
	t := newTree()
	for i, a := range c.archives {
		c.start(ctx, a)
		for f := c.advance(i); f != nil && f.Mode.Type() == ufs.TypeDir; f = c.advance(i) {
			if t.byIno[f.Ino] != nil || !c.current(i, f.Ino) {
				continue
			}
			d := &directory{file: f, age: i}
			for _, data := range a.reader.Data() {
				d.parse(a.reader.DirFormat(), data)
			}
			if f.Gone {
				c.gone[f.Ino] = true
				continue
			}
			// A dump takes each directory that leads to what it takes, unless nodump covers it.
			// Such a directory's old names must not pass to the inodes' new owners.
			d.entries = slices.DeleteFunc(d.entries, func(e entry) bool { return e.ino != ufs.WhiteoutIno && !c.current(i, e.ino) })
			t.byIno[f.Ino] = d
		}
	}
	if len(c.archives) > 1 {
		t.dropFormerNames()
	}
	if ctx.Err() == nil {
		t.arrange(paths, c.report)
	}
	return t
}

// found is the final copy of a file of the tree. Its contents are next in reader.
type found struct {
	*tape.File
	reader *tape.Reader
	links  []link
	index  int // of links[0] in tree.links
}

// files reads the rest of the archives, and reports the names that they leave without a whole file.
func (c *chain) files(ctx context.Context, t *tree) iter.Seq[found] {
	return func(yield func(found) bool) {
		seen := make([]bool, len(t.links))
		for i, a := range c.archives {
			for f := a.next; f != nil; f = c.advance(i) {
				index, links := t.linksOf(f.Ino)
				if len(links) == 0 || seen[index] || f.Mode.Type() == ufs.TypeDir || !c.current(i, f.Ino) {
					continue
				}
				for j := range links {
					seen[index+j] = true
				}
				if !yield(found{f, a.reader, links, index}) {
					return
				}
				if a.reader.Skip(); ctx.Err() == nil {
					c.reportFile(f, links)
				}
			}
			c.noteLosses(i)
		}
		if ctx.Err() == nil {
			c.reportLosses(t, seen)
			c.reportAbsent(t, seen)
			c.checkInherited()
		}
	}
}

// reportFile tells what dump has marked on a file that has been read to its end.
func (c *chain) reportFile(f *tape.File, links []link) {
	for _, l := range links {
		switch {
		case f.Loss != nil:
			c.problem("%s: %v", l.place(), f.Loss)
		case f.Gone:
			c.tallyNote(goneNote, l.place())
		case f.Cut:
			c.tallyNote(cutNote, l.place())
		}
	}
}
