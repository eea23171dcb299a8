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

// startReading opens an archive's reader, which reads its inode maps. Every fault that it finds is a problem.
func (c *chain) startReading(ctx context.Context, a *archive) {
	faults := 0
	a.reader = tape.NewReader(ctx, a.volumes, func(err error) {
		if faults++; faults <= maxFaultLines {
			c.note("%v", err)
		} else if faults == maxFaultLines+1 {
			c.note("%s: has more faults than these", a.name())
		}
		c.problems.Add(1)
	})
}

// advance moves to the archive's next inode. The loss of the last one is known only now, once it has been read.
func (a *archive) advance() *tape.File {
	last := a.file
	if a.file = a.reader.Next(); a.file != nil {
		a.inodesRead++
	}
	if last != nil && errors.Is(last.Loss, tape.ErrUnreadable) {
		a.inodesUnreadable++
	}
	return a.file
}

// advance moves to the next inode of archive i, and adds it to inheritedSum if the top inherits it.
func (c *chain) advance(i int) *tape.File {
	f := c.archives[i].advance()
	if f != nil && i > 0 && c.top().Inherited.Covers(f.Ino) && c.isFinal(i, f.Ino) {
		c.inheritedSum += tape.Fingerprint(&f.Attr)
		// Where two dumps overlap, the newer must hold each file that was modified in the overlap, unless that was undone.
		inOverlap := c.archives[i-1].Base.Unix() < f.Mtime.Sec && f.Mtime.Sec <= c.archives[i].Date.Unix()
		c.changeUndone = c.changeUndone || inOverlap && f.Flags&ufs.FlagNoDump == 0
	}
	return f
}

// checkInherited reports a problem if the older archives do not hold what the newest dump expected of them, and some
// archive was joined to its base by a date alone. A chain that is joined by IDs throughout needs no such check.
func (c *chain) checkInherited() {
	top := c.top()
	differs := top.hasLineage() && c.inheritedSum != top.Inherited.Sum || !top.hasLineage() && c.changeUndone
	if !differs || !c.complete() || c.failsForDamage() {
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

// failsForDamage reports whether the command already fails for damage, which would also explain a wrong sum. A loss
// outside the selected paths is not reported as a problem, so it does not count by itself.
func (c *chain) failsForDamage() bool {
	return len(c.lost) > 0 && c.problems.Load() > 0 || slices.ContainsFunc(c.archives, func(a *archive) bool { return a.reader.Faults() > 0 })
}

// isFinal reports whether archive i's copy of an inode is the final one: no newer dump has it, or found it free.
func (c *chain) isFinal(i int, ino ufs.Ino) bool {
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
		c.startReading(ctx, a)
		for f := c.advance(i); f != nil && f.Mode.Type() == ufs.TypeDir; f = c.advance(i) {
			if t.byIno[f.Ino] != nil || !c.isFinal(i, f.Ino) {
				continue
			}
			d := &directory{file: f, archiveIndex: i}
			for _, data := range a.reader.Data() {
				d.parse(a.reader.DirFormat(), data)
			}
			if f.Deleted {
				c.gone[f.Ino] = true
				continue
			}
			// A newer dump omits a directory that leads to one of its files only if nodump covers the directory. This
			// old copy may then name inode numbers that have since been reused, so those names are dropped.
			d.entries = slices.DeleteFunc(d.entries, func(e entry) bool { return e.ino != ufs.WhiteoutIno && !c.isFinal(i, e.ino) })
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

// finalFile is the final copy of a file of the tree. Its contents are next in reader.
type finalFile struct {
	*tape.File
	reader *tape.Reader
	links  []link
	index  int // index is the position of links[0] in tree.links.
}

// readContents reads r's current file f to its end. It returns the sum if withSum is set, and the target of a symlink.
func readContents(r *tape.Reader, f *tape.File, withSum bool) (sum contentSum, target linkTarget) {
	for offset, data := range r.Data() {
		if withSum {
			sum.add(offset, data)
		}
		if f.Mode.Type() == ufs.TypeSymlink {
			target.add(data)
		}
	}
	return sum, target
}

// files reads the rest of the archives, and yields each file of the tree. It reports every name without a whole file.
func (c *chain) files(ctx context.Context, t *tree) iter.Seq[finalFile] {
	return func(yield func(finalFile) bool) {
		seen := make([]bool, len(t.links))
		for i, a := range c.archives {
			for f := a.file; f != nil; f = c.advance(i) {
				index, links := t.linksOf(f.Ino)
				if len(links) == 0 || seen[index] || f.Mode.Type() == ufs.TypeDir || !c.isFinal(i, f.Ino) {
					continue
				}
				for j := range links {
					seen[index+j] = true
				}
				if !yield(finalFile{f, a.reader, links, index}) {
					return
				}
				if a.reader.Skip(); ctx.Err() == nil {
					c.reportFile(f, links)
				}
			}
			for _, ino := range a.reader.Lost {
				if c.isFinal(i, ino) {
					c.lost[ino] = true
				}
			}
		}
		if ctx.Err() == nil {
			c.reportLosses(t, seen)
			c.reportAbsent(t, seen)
			c.checkInherited()
		}
	}
}

// reportFile reports a file that is damaged, or that dump saw deleted or truncated. It must have been read to its end.
func (c *chain) reportFile(f *tape.File, links []link) {
	for _, l := range links {
		switch {
		case f.Loss != nil:
			c.problem("%s: %v", l.path(), f.Loss)
		case f.Deleted:
			c.groupNote(goneNote, l.path())
		case f.Truncated:
			c.groupNote("truncated while the dump read it", l.path())
		}
	}
}
