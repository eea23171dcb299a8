package ufs_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// checkBitmaps checks that the groups mark exactly those inodes as used that have a name.
func checkBitmaps(t *testing.T, image *ufstest.Image) {
	t.Helper()
	s := image.Super
	named, marked := ufs.NewBitmap(s.Inodes()), ufs.NewBitmap(s.Inodes())
	image.Walk(func(_ string, in *ufs.Inode) { named.Set(in.Ino) })
	for g := range s.Groups {
		group, err := s.ParseGroup(g, image.Read(s.GroupExtent(g)))
		testenv.Must(t, err)
		for i := range s.InodesPerGroup {
			if group.Used(i) && (i >= group.UsedBelow || i >= group.Initialised) {
				t.Errorf("group %d, inode %d: %+v", g, i, group)
			}
			if ino := ufs.Ino(g*s.InodesPerGroup + i); ino >= ufs.RootIno && group.Used(i) {
				marked.Set(ino)
			}
		}
	}
	if !slices.Equal(named, marked) {
		t.Errorf("%d inodes have a name, and %d are marked", named.Count(), marked.Count())
	}
}

func TestCorpusGroups(t *testing.T) {
	for _, name := range ufstest.CorpusVolumes {
		t.Run(name, func(t *testing.T) { checkBitmaps(t, corpus(t, name)) })
	}
}

func TestDamagedGroups(t *testing.T) {
	image := ufstest.OpenImage(t, mkfs.New(t, mkfs.Options{CheckHashes: true}).Path)
	s := image.Super
	for at, want := range map[int]error{4: ufs.ErrBadGroup, 12: ufs.ErrBadGroup, 95: ufs.ErrBadGroup, 123: ufs.ErrBadGroup, 40: ufs.ErrGroupHash} {
		raw := image.Read(s.GroupExtent(0))
		raw[at] ^= 0x80
		group, err := s.ParseGroup(0, raw)
		if !errors.Is(err, want) || (group != nil && group.Used(ufs.RootIno)) != errors.Is(want, ufs.ErrGroupHash) {
			t.Errorf("byte %d: got %+v, %v; want %v", at, group, err, want)
		}
	}
	if _, err := s.ParseGroup(0, nil); !errors.Is(err, ufs.ErrBadGroup) {
		t.Errorf("no bytes: got %v", err)
	}
}

func TestGroupOf42BSD(t *testing.T) {
	s := ufstest.OpenImage(t, mkfs.New(t, mkfs.Options{Old: true, BlockSize: 8192}).Path).Super
	raw := make([]byte, s.GroupExtent(0).Length)
	le.PutUint32(raw[980:], 0x090255)
	raw[724+1] = 0b101
	group, err := s.ParseGroup(0, raw)
	testenv.Must(t, err)
	for i := -1; i < s.InodesPerGroup; i++ {
		if group.Used(i) != (i == 8 || i == 10) || group.UsedBelow != 11 {
			t.Errorf("inode %d of %+v", i, group)
		}
	}
}

func TestBitmap(t *testing.T) {
	b := ufs.NewBitmap(17)
	for _, ino := range []ufs.Ino{1, 2, 8, 9, 17} {
		b.Set(ino)
	}
	b.Clear(1)
	if !slices.Equal(b, ufs.Bitmap{0x82, 1, 1}) || b.Count() != 4 || !slices.Equal(slices.Collect(b.All()), []ufs.Ino{2, 8, 9, 17}) {
		t.Errorf("got %08b", b)
	}
	if !b.Has(8) || b.Has(7) || b.Has(0) || b.Has(25) {
		t.Error("Has is wrong")
	}
}
