package dump

import (
	"context"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume"
)

// choose is pass II. It leaves out the changed files that nodump covers, and adds
// the directories that lead to the others.
func (p *Plan) choose(ctx context.Context, s *selection) error {
	v := p.volume
	var leading ufs.Bitmap
	restart := func() { p.tree, p.faults, leading = newTree(v), newFaults(v), s.changed.And(v.Dirs) }
	restart()
	err := v.WalkDirectories(ctx, func(dir *volume.Directory) {
		p.faults.seeDirectory(dir)
		dirChanged := s.changed.Has(dir.Inode.Ino)
		for e := range p.tree.children(dir) {
			p.faults.seeName(dir.Inode.Ino, e, dirChanged)
			p.tree.link(dir.Inode.Ino, e.Ino)
			if s.changed.Has(e.Ino) && !s.noDump.Has(e.Ino) {
				leading.Set(dir.Inode.Ino)
			}
		}
	}, restart)
	if err != nil {
		return err
	}
	if p.faults.anyFree && v.SkippedInodes && !p.target.Writable {
		return errScanAgain
	}
	excluded, err := p.exclude(ctx, s)
	if err != nil {
		return err
	}

	dirs := ufs.NewBitmap(v.Super.Inodes())
	dirs.Set(ufs.RootIno)
	for dir := range leading.Without(excluded).All() {
		p.tree.addAncestors(dirs, dir)
	}
	p.dumped = s.changed.Without(excluded)
	p.dumped.Add(dirs)
	left := s.changed.Without(p.dumped)
	s.census.unsaved.Add(left)
	return p.estimate(ctx, s.records, left.Without(v.Dirs))
}
