package dump

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

// maxNamed limits how many files are named for each kind of trouble.
const maxNamed = 1000

// trouble is a message about a file. The file's path and inode number go between before and after.
type trouble struct {
	ino           ufs.Ino
	before, after string
}

func (a *archiver) damaged(ino ufs.Ino, why error) {
	a.census.unsaved.Set(ino)
	if tier.BadSector(why) {
		a.result.ReadErrors++
	}
	a.note(a.result.Damaged, trouble{ino, "error: ", "is not whole in the archive: " + why.Error()})
	a.result.Damaged++
}

func (a *archiver) warn(inodes []ufs.Ino, what string) {
	for i, ino := range inodes {
		a.note(i, trouble{ino, "WARNING: ", what})
	}
}

// note records the nth trouble of its kind, unless too many have been recorded.
func (a *archiver) note(nth int, t trouble) {
	if nth < maxNamed {
		a.trouble = append(a.trouble, t)
	} else {
		a.truncated = true
	}
}

// unwrittenLosses counts and returns the damaged inodes that have no header in the archive.
func (a *archiver) unwrittenLosses() []ufs.Ino {
	lost := slices.Collect(a.faults.lost.All())
	for _, ino := range lost {
		a.damaged(ino, a.volume.WhyLost(ino))
	}
	// Restore cannot find what has changed in a directory that is damaged and not dumped.
	for _, dir := range slices.Sorted(maps.Keys(a.faults.damaged)) {
		if !a.dumped.Has(dir) {
			a.damaged(dir, a.faults.damaged[dir])
			lost = append(lost, dir)
		}
	}
	return lost
}

// report names the files that are damaged, missing, or changed while they were read.
func (a *archiver) report(ctx context.Context) error {
	orphans, err := a.orphans(ctx)
	if err != nil {
		return err
	}
	if a.volume.Source.MayBeWritten() {
		for in, err := range a.volume.Monitor.ChangedSinceScan(ctx, a.dumped) {
			if err != nil {
				return err
			}
			a.changed.Set(in.Ino)
		}
	}
	a.census.unsaved.Add(a.changed)
	changed := slices.Collect(a.changed.All())
	a.result.Changed = len(changed)
	a.warn(a.faults.stray, "names a free inode, and is left out")
	a.warn(a.faults.twice, "is a directory with more than one name; run fsck")
	a.warn(orphans, "cannot be reached from the root, so restore will pass over it; run fsck")
	a.warn(changed, "changed during the dump, so its copy may be wrong; the next incremental has it")
	return a.logTrouble(ctx)
}

// orphans returns the inodes that have a link count, but to which no path leads.
func (a *archiver) orphans(ctx context.Context) ([]ufs.Ino, error) {
	v, found := a.volume, a.tree.cycles()
	if v.Source.Live() {
		return found, nil // Names may have been added or removed between the passes.
	}
	for in, err := range v.Inodes(ctx, v.InUse.Without(a.faults.named)) {
		if err != nil {
			return nil, err
		}
		if in.Links > 0 && !v.Super.KernelWritten(in) {
			found = appendLimited(found, in.Ino)
		}
	}
	return found, nil
}

func (a *archiver) logTrouble(ctx context.Context) error {
	if len(a.trouble) == 0 {
		return nil
	}
	var inodes []ufs.Ino
	for _, t := range a.trouble {
		inodes = append(inodes, t.ino)
	}
	paths, err := a.tree.paths(ctx, inodes)
	if err != nil {
		return err
	}
	for _, t := range a.trouble {
		a.options.Log(fmt.Sprintf("%s%s (inode %d) %s", t.before, paths[t.ino], t.ino, t.after))
	}
	if a.truncated {
		a.options.Log("WARNING: more files have such trouble than are named here")
	}
	return nil
}
