package dump

import (
	"context"
	"fmt"
	"slices"

	"warmdump/tier"
	"warmdump/ufs"
)

// maxNamed bounds each kind of trouble that is told file by file.
const maxNamed = 1000

// trouble is a line about a file, whose path goes between before and after.
type trouble struct {
	ino           ufs.Ino
	before, after string
}

func (a *archiver) damaged(ino ufs.Ino, why error) {
	a.census.unsaved.Set(ino)
	if tier.BadSector(why) {
		a.result.ReadErrors++
	}
	a.note(a.result.Damaged, trouble{ino, "error: ", fmt.Sprintf(" (inode %d) is not whole in the archive: %v", ino, why)})
	a.result.Damaged++
}

// note keeps the nth trouble of its kind.
func (a *archiver) note(nth int, t trouble) {
	if nth < maxNamed {
		a.trouble = append(a.trouble, t)
	} else {
		a.untold = true
	}
}

// report names the files that are damaged, missing, or changed while they were read.
func (a *archiver) report(ctx context.Context) error {
	slices.Sort(a.stray)
	for i, ino := range slices.Compact(a.stray) {
		a.note(i, trouble{ino, "WARNING: ", fmt.Sprintf(" names the free inode %d, and is left out", ino)})
	}
	changed, err := a.volume.ChangedSinceScan(ctx, a.dumped)
	if err != nil {
		return err
	}
	for i, ino := range changed {
		a.census.unsaved.Set(ino)
		a.note(i, trouble{ino, "WARNING: ", " changed during the dump, so its copy may be wrong; the next incremental has it"})
	}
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
		a.options.Log(t.before + paths[t.ino] + t.after)
	}
	if a.untold {
		a.options.Log("WARNING: more files have such trouble than are named here")
	}
	return nil
}
