package dump

import (
	"context"
	"slices"

	"warmdump/ufs"
	"warmdump/ufs/tape"
	"warmdump/ufs/volume"
)

// choose is pass II: it takes out what nodump covers, and adds the directories
// that lead to the rest.
func (p *Plan) choose(ctx context.Context, s *selection) error {
	v := p.volume
	var leading ufs.Bitmap
	restart := func() { p.tree, p.stray, leading = newTree(v), nil, s.changed.And(v.Dirs) }
	restart()
	err := v.WalkDirectories(ctx, func(dir *volume.Directory) {
		for e := range p.tree.children(dir) {
			p.tree.link(dir.Inode.Ino, e.Ino)
			if s.changed.Has(e.Ino) && !s.noDump.Has(e.Ino) {
				leading.Set(dir.Inode.Ino)
			} else if !v.InUse.Has(e.Ino) && !v.Lost.Has(e.Ino) && len(p.stray) <= maxNamed {
				p.stray = append(p.stray, e.Ino)
			}
		}
	}, restart)
	if err != nil {
		return err
	}
	if len(p.stray) > 0 && v.SkippedInodes() && !v.Live() {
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
	for dir := range dirs.All() {
		p.dumped.Set(dir)
	}
	left := s.changed.And(excluded).Without(dirs)
	s.census.unsaved = left
	for ino := range p.hollow.All() {
		p.dumped.Set(ino)
	}
	return p.estimate(ctx, s.records, left.Without(v.Dirs))
}

// exclude returns the inodes that nodump covers. As in the stock dump, a file
// under such a directory is left out wherever else it is linked.
//
// They stay in the map of inodes in use, so that restore keeps their old copies.
// But where the number has passed to a new file, the old copy is another file's:
// the new one goes into the archive hollow.
func (p *Plan) exclude(ctx context.Context, s *selection) (ufs.Bitmap, error) {
	dirs := p.tree.subtrees(s.noDump)
	excluded, tops := slices.Clone(s.noDump), slices.Clone(s.noDump)
	for dir, err := range p.volume.Directories(ctx, dirs) {
		if err != nil {
			return nil, err
		}
		for e := range p.tree.children(dir) {
			if p.volume.InUse.Has(e.Ino) {
				excluded.Set(e.Ino)
				tops.Clear(e.Ino)
			}
		}
	}
	p.hollow = tops.And(s.reborn)
	p.hollow.Clear(ufs.RootIno)
	return excluded, nil
}

// estimate starts from the records of all changed files, some of which are left out.
func (p *Plan) estimate(ctx context.Context, changedRecords int64, leftOut ufs.Bitmap) error {
	p.Records = tape.FixedRecords(p.volume.Super.Inodes(), p.options.BlockKiB) + changedRecords
	for _, part := range []struct {
		inodes ufs.Bitmap
		sign   int64
	}{{p.dumped.And(p.volume.Dirs), +1}, {leftOut, -1}} {
		for in, err := range p.volume.Inodes(ctx, part.inodes) {
			if err != nil {
				return err
			}
			p.Records += part.sign * records(p.volume.Super, in)
		}
	}
	return nil
}
