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

	p.disowned = excluded.And(s.reused).Without(p.faults.inBase)
	p.disowned.Add(excluded.And(s.misfiled))
	p.disowned.Clear(ufs.RootIno)
	if s.base != nil {
		p.disowned.Add(homeless(s.homes, below, excluded.Without(p.disowned)))
	} else {
		// Nothing tells where the directories were, or what the base holds of all this.
		p.disowned.Add(p.tree.subtrees(p.disowned))
		s.census.unsaved.Add(excluded)
	}
	deleted, err := p.contents(ctx, p.disowned)
	if err != nil {
		return nil, err
	}
	s.census.unsaved.Add(deleted)
	s.census.unsaved.Add(p.disowned)
	return excluded, nil
}

// contents returns the inodes below those of tops that are directories.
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

// home is where a directory was at the base.
type home struct{ dir, parent ufs.Ino }

// homeless returns the base's directories that are hidden now, and whose old
// parents are not kept as they were: moved under a nodump directory, or deleted
// and their numbers reused there. The BSDs' restore takes whatever is still in
// use and has lost its name for a file, and cannot remove a directory that way.
func homeless(homes []home, hidden, kept ufs.Bitmap) ufs.Bitmap {
	found := make(ufs.Bitmap, len(hidden))
	children := map[ufs.Ino][]ufs.Ino{}
	var next []ufs.Ino
	for _, h := range homes {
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
