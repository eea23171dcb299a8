package dump

import (
	"context"
	"slices"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume"
)

// On a mounted volume, an inode number can pass to a new file between the scan,
// the reading of a directory, and the reading of the file. The archive would then
// pair one file's name with another's contents. So a file is written only if it
// is still the one that the scan saw, and the same goes for each name.

// sinceScan says whether an inode still holds the file that the scan saw. It is like
// [ufs.Attr.Succession], but only a mark of the earlier state has been kept.
func (p *Plan) sinceScan(in *ufs.Inode) ufs.Succession {
	if in.Mode == 0 {
		return ufs.OtherFile
	}
	if !p.volume.Source.MayBeWritten() {
		return ufs.SameFile
	}
	rank, _ := p.census.ranks.Of(in.Ino)
	scanned, now := p.census.marks.At(rank), in.Attr
	if !markOf(&now).sameIdentity(scanned, markBytes) {
		now.Gen = 0 // A kernel assigns a generation number when it first reads a file that has none.
	}
	switch m := markOf(&now); {
	case !m.sameIdentity(scanned, markBytes):
		return ufs.OtherFile
	case m == scanned || now.Identity().Unique() || now.Mode.Type() == ufs.TypeDir:
		return ufs.SameFile
	}
	return ufs.UnknownFile
}

// writeLiveDirectories is pass III on a volume that may be written. It buffers
// directories, so that the inodes that they name can be read in one sweep.
func (a *archiver) writeLiveDirectories(ctx context.Context, which ufs.Bitmap) error {
	const mostHeld, costOfDirectory = 4 << 20, 1 << 10
	var held []*volume.Directory
	size := 0
	for dir, err := range a.volume.Directories(ctx, which) {
		if err != nil {
			return err
		}
		if size += len(dir.Data) + len(dir.Attrs) + costOfDirectory; size < mostHeld {
			kept := *dir
			kept.Data, kept.Attrs = slices.Clone(dir.Data), slices.Clone(dir.Attrs)
			held = append(held, &kept)
			continue
		}
		if err := a.writeWithoutStaleNames(ctx, append(held, dir)); err != nil {
			return err
		}
		held, size = nil, 0
	}
	return a.writeWithoutStaleNames(ctx, held)
}

// writeWithoutStaleNames leaves out the names for which restore would take a deleted
// file from an older archive. The inodes in this archive are checked when they are written.
func (a *archiver) writeWithoutStaleNames(ctx context.Context, dirs []*volume.Directory) error {
	stale := map[ufs.Ino]bool{}
	for in, err := range a.volume.Monitor.ChangedSinceScan(ctx, a.leftToBase(dirs)) {
		if err != nil {
			return err
		}
		switch a.sinceScan(in) {
		case ufs.SameFile:
			continue
		case ufs.UnknownFile:
			a.faults.damaged[in.Ino] = volume.ErrUnknownFile
		}
		stale[in.Ino] = true
		a.changed.Set(in.Ino)
	}
	for _, dir := range dirs {
		if err := a.writeDirectory(dir, stale); err != nil {
			return err
		}
	}
	return nil
}

// leftToBase returns the inodes that dirs name, and that restore will look for in older archives.
func (a *archiver) leftToBase(dirs []*volume.Directory) ufs.Bitmap {
	left := make(ufs.Bitmap, len(a.volume.InUse))
	if a.Base.IsZero() {
		return left
	}
	for _, dir := range dirs {
		for e := range a.tree.children(dir) {
			if a.volume.InUse.Has(e.Ino) && !a.dumped.Has(e.Ino) {
				left.Set(e.Ino)
			}
		}
	}
	return left
}
