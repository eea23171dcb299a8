package dump

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/volume"
)

// faults collects the inconsistencies that pass II finds.
type faults struct {
	volume *volume.Volume
	// named has the inodes in use that some directory names.
	named ufs.Bitmap
	// lost has the inodes that should hold a file, and cannot be read as one.
	lost ufs.Bitmap
	// inBase has the inodes that an unchanged directory names. Their numbers cannot
	// have been reused, so what the base holds under them is the same file.
	inBase ufs.Bitmap
	// anyFree says that a directory names an inode that the scan did not find.
	anyFree bool
	// stray has such inodes if the volume is mounted or has crashed, where a name may be written
	// before its inode or removed after it. twice has the directories that have more than one name.
	stray, twice []ufs.Ino
	// damaged has the directories that have lost entries, and files whose names cannot be trusted.
	damaged map[ufs.Ino]error
}

func newFaults(v *volume.Volume) *faults {
	set := func() ufs.Bitmap { return make(ufs.Bitmap, len(v.InUse)) }
	f := &faults{volume: v, named: set(), lost: set(), inBase: set(), damaged: map[ufs.Ino]error{}}
	f.named.Set(ufs.RootIno)
	f.lost.Add(v.Lost)
	return f
}

func (f *faults) seeDirectory(dir *volume.Directory) {
	if err := damageOf(dir, f.volume.Super.DirFormat()); err != nil {
		f.damaged[dir.Inode.Ino] = err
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

func (f *faults) seeName(dir ufs.Ino, e ufs.DirEntry, dirChanged bool) {
	ino := e.Ino
	switch v := f.volume; {
	case v.Dirs.Has(ino) && f.named.Has(ino):
		f.twice = appendLimited(f.twice, ino)
	case v.InUse.Has(ino):
		f.named.Set(ino)
	case v.Lost.Has(ino) || v.Doubtful.Has(ino):
		f.lost.Set(ino)
	case !v.Source.Consistent():
		f.anyFree, f.stray = true, appendLimited(f.stray, ino)
	case int64(ino) < v.Super.Inodes():
		f.anyFree = true
		f.lost.Set(ino)
	default:
		f.damaged[dir] = fmt.Errorf("%s names inode %d, which the volume does not have", display.Text(string(e.Name)), ino)
	}
	if !dirChanged && int64(ino) < f.volume.Super.Inodes() {
		f.inBase.Set(ino)
	}
}

// appendLimited stops at one more than maxNamed, which is enough to show that the list is incomplete.
func appendLimited(list []ufs.Ino, ino ufs.Ino) []ufs.Ino {
	if len(list) > maxNamed || slices.Contains(list, ino) {
		return list
	}
	return append(list, ino)
}
