package dump

import (
	"cmp"
	"slices"

	"warmdump/ufs"
	"warmdump/ufs/volume"
)

// faults is what pass II finds that fsck would mend.
type faults struct {
	volume *volume.Volume
	// named has the inodes in use that some directory names.
	named ufs.Bitmap
	// lost has the inodes that should hold a file, and cannot be read as one.
	lost ufs.Bitmap
	// stray has free inodes that are named, and twice directories that are named again.
	stray, twice []ufs.Ino
	// unsound has the directories that have lost entries.
	unsound map[ufs.Ino]error
}

func newFaults(v *volume.Volume) *faults {
	f := &faults{volume: v, named: make(ufs.Bitmap, len(v.InUse)), lost: make(ufs.Bitmap, len(v.InUse)), unsound: map[ufs.Ino]error{}}
	f.named.Set(ufs.RootIno)
	f.lost.Add(v.Lost)
	return f
}

func (f *faults) seeDirectory(dir *volume.Directory) {
	if err := damageOf(dir, f.volume.Super.DirFormat()); err != nil {
		f.unsound[dir.Inode.Ino] = err
	}
}

func damageOf(dir *volume.Directory, format ufs.DirFormat) error {
	for _, err := range format.Entries(dir.Data) {
		if err != nil {
			return cmp.Or(dir.Damage, err)
		}
	}
	return dir.Damage
}

func (f *faults) seeName(ino ufs.Ino) {
	switch v := f.volume; {
	case v.Dirs.Has(ino) && f.named.Has(ino):
		f.twice = appendFew(f.twice, ino)
	case v.InUse.Has(ino):
		f.named.Set(ino)
	case v.Lost.Has(ino) || v.Doubtful.Has(ino):
		f.lost.Set(ino)
	default:
		f.stray = appendFew(f.stray, ino)
	}
}

// appendFew keeps one more than can be named, to show that there are more.
func appendFew(list []ufs.Ino, ino ufs.Ino) []ufs.Ino {
	if len(list) > maxNamed || slices.Contains(list, ino) {
		return list
	}
	return append(list, ino)
}
