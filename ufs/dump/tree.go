package dump

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/volume"
)

// tree knows each directory's parent.
type tree struct {
	volume *volume.Volume
	ranks  ufs.Ranks
	// parents is indexed by a directory's rank. It has 0 for the root and for orphans.
	parents []ufs.Ino
}

func newTree(v *volume.Volume) *tree {
	return &tree{volume: v, ranks: v.Dirs.Ranks(), parents: make([]ufs.Ino, v.Dirs.Count())}
}

// children yields a directory's valid entries, except for ".", ".." and whiteouts.
func (t *tree) children(dir *volume.Directory) iter.Seq[ufs.DirEntry] {
	return func(yield func(ufs.DirEntry) bool) {
		for e, err := range t.volume.Super.DirFormat().Entries(dir.Data) {
			if err == nil && e.Ino != ufs.WhiteoutIno && !isDot(e.Name) && !yield(e) {
				return
			}
		}
	}
}

func isDot(name []byte) bool { return string(name) == "." || string(name) == ".." }

// link records that parent names child, if that is a directory.
func (t *tree) link(parent, child ufs.Ino) {
	if rank, ok := t.ranks.Of(child); ok && child != ufs.RootIno && t.parents[rank] == 0 {
		t.parents[rank] = parent
	}
}

func (t *tree) parent(dir ufs.Ino) ufs.Ino {
	if rank, ok := t.ranks.Of(dir); ok {
		return t.parents[rank]
	}
	return 0
}

// addAncestors adds a directory and all its ancestors to the set.
func (t *tree) addAncestors(set ufs.Bitmap, dir ufs.Ino) {
	for ; dir != 0 && !set.Has(dir); dir = t.parent(dir) {
		set.Set(dir)
	}
}

// subtrees returns the directories that are in tops, or below one that is.
func (t *tree) subtrees(tops ufs.Bitmap) ufs.Bitmap {
	inside, visited := tops.And(t.volume.Dirs), tops.And(t.volume.Dirs)
	var path []ufs.Ino
	for dir := range t.volume.Dirs.All() {
		for path = path[:0]; dir != 0 && !visited.Has(dir); dir = t.parent(dir) {
			visited.Set(dir)
			path = append(path, dir)
		}
		if inside.Has(dir) {
			for _, below := range path {
				inside.Set(below)
			}
		}
	}
	return inside
}

// cycles returns one directory from each cycle of parents, which cannot be reached from the root.
func (t *tree) cycles() (found []ufs.Ino) {
	seen := make(ufs.Bitmap, len(t.volume.Dirs))
	var path []ufs.Ino
	for dir := range t.volume.Dirs.All() {
		for path = path[:0]; dir != 0 && !seen.Has(dir); dir = t.parent(dir) {
			seen.Set(dir)
			path = append(path, dir)
		}
		if slices.Contains(path, dir) {
			found = appendLimited(found, dir)
		}
	}
	return found
}

type entry struct {
	dir  ufs.Ino
	name string
}

// paths returns a printable path for each inode. It reads the directories
// again, since names are needed only for messages.
func (t *tree) paths(ctx context.Context, inodes []ufs.Ino) (map[ufs.Ino]string, error) {
	entries := map[ufs.Ino]entry{}
	for _, ino := range inodes {
		entries[ino] = entry{}
	}
	if err := t.findEntries(ctx, t.volume.Dirs, entries); err != nil {
		return nil, err
	}
	above := make(ufs.Bitmap, len(t.volume.Dirs))
	for _, ino := range inodes {
		t.addAncestors(above, entries[ino].dir)
	}
	for dir := range above.All() {
		entries[dir] = entry{}
	}
	if err := t.findEntries(ctx, above, entries); err != nil {
		return nil, err
	}
	paths := map[ufs.Ino]string{}
	for _, ino := range inodes {
		var names []string
		at, passed := ino, map[ufs.Ino]bool{}
		for ; at != ufs.RootIno && entries[at].dir != 0 && !passed[at]; at = entries[at].dir {
			passed[at] = true
			names = append(names, entries[at].name)
		}
		top := "."
		if at != ufs.RootIno {
			top = "(unnamed)"
		}
		names = append(names, top)
		slices.Reverse(names)
		paths[ino] = display.Text(strings.Join(names, "/"))
	}
	return paths, nil
}

func (t *tree) findEntries(ctx context.Context, dirs ufs.Bitmap, entries map[ufs.Ino]entry) error {
	for dir, err := range t.volume.Directories(ctx, dirs) {
		if err != nil {
			return err
		}
		for e := range t.children(dir) {
			if found, wanted := entries[e.Ino]; wanted && found.dir == 0 {
				entries[e.Ino] = entry{dir.Inode.Ino, string(e.Name)}
			}
		}
	}
	return nil
}
