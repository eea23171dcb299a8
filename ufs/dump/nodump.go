package dump

import (
	"context"
	"slices"

	"github.com/warmdump/warmdump/ufs"
)

// exclude returns the inodes that nodump covers. As in the stock dump, a file
// under such a directory is left out wherever else it is linked.
//
// They stay in the map of inodes in use, so that restore keeps their old copies.
// But where the number may have passed to a new file, the old copy is another
// file's. It is taken out of that map, which makes restore delete it.
func (p *Plan) exclude(ctx context.Context, s *selection) (ufs.Bitmap, error) {
	below, err := p.contents(ctx, s.noDump)
	if err != nil {
		return nil, err
	}
	excluded := slices.Clone(s.noDump)
	excluded.Add(below)
	for ino := range excluded.All() {
		s.inherited.Skip(ino)
	}

	p.markedFree = excluded.And(s.reused).Without(p.faults.inBase)
	p.markedFree.Add(excluded.And(s.suspectInV1))
	p.markedFree.Clear(ufs.RootIno)
	if s.base != nil {
		p.markedFree.Add(displacedDirs(s.baseParents, below, excluded.Without(p.markedFree)))
	} else {
		// Without a census it is unknown where the directories were, and which of these files the base holds.
		p.markedFree.Add(p.tree.subtrees(p.markedFree))
		s.census.unsaved.Add(excluded)
	}
	deleted, err := p.contents(ctx, p.markedFree)
	if err != nil {
		return nil, err
	}
	s.census.unsaved.Add(deleted)
	s.census.unsaved.Add(p.markedFree)
	return excluded, nil
}

// contents returns all inodes that lie below a directory in tops.
func (p *Plan) contents(ctx context.Context, tops ufs.Bitmap) (ufs.Bitmap, error) {
	below := make(ufs.Bitmap, len(tops))
	for dir, err := range p.volume.Directories(ctx, p.tree.subtrees(tops)) {
		if err != nil {
			return nil, err
		}
		for e := range p.tree.children(dir) {
			if p.volume.InUse.Has(e.Ino) && e.Ino != ufs.RootIno {
				below.Set(e.Ino)
			}
		}
	}
	return below, nil
}

// dirAndParent is a directory and its parent at the time of the base.
type dirAndParent struct{ dir, parent ufs.Ino }

// displacedDirs returns the base's directories that are now under nodump, and whose old parents
// are not kept as they were. They were moved there, or deleted and their numbers reused there.
// They must be marked as free: if an inode is still in use but has lost its name, the BSDs'
// restore treats it as a file, and then fails to remove it.
func displacedDirs(baseParents []dirAndParent, hidden, kept ufs.Bitmap) ufs.Bitmap {
	found := make(ufs.Bitmap, len(hidden))
	children := map[ufs.Ino][]ufs.Ino{}
	var next []ufs.Ino
	for _, h := range baseParents {
		switch {
		case !hidden.Has(h.dir):
		case kept.Has(h.parent):
			children[h.parent] = append(children[h.parent], h.dir)
		default:
			next = append(next, h.dir)
		}
	}
	for i := 0; i < len(next); i++ {
		found.Set(next[i])
		next = append(next, children[next[i]]...)
	}
	return found
}
