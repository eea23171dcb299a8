package ufs_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

// seedImages returns a volume of each layout, with a sparse file "f" and a symlink "l".
func seedImages(f *testing.F) (images []*ufstest.Image) {
	for _, o := range []mkfs.Options{{}, {CheckHashes: true, Order: binary.BigEndian}, {Version: 1}, {Old: true}, {Darwin: true}} {
		o.Size, o.BlockSize = 2<<20, 4096
		image, _ := inodeOf(f, o, func(fs *mkfs.FS) mkfs.Node {
			fs.Symlink("f", "l")
			file := smallFile(fs)
			if fs.Super.Version == 2 {
				file.SetAttrs(ufs.ExtAttr{Name: "n"})
			}
			return file.WriteAt([]byte("x"), 100_000).WriteAt([]byte("y"), 5<<30)
		})
		images = append(images, image)
	}
	return images
}

func checkInside(t *testing.T, s *ufs.Superblock, e ufs.Extent) {
	t.Helper()
	if e.Offset <= 0 || e.Length <= 0 || e.End() > s.Size {
		t.Fatalf("%v is not within the volume's %d bytes", e, s.Size)
	}
}

func FuzzSuperblock(f *testing.F) {
	for _, image := range seedImages(f) {
		f.Add(image.Super.Raw, image.Super.Version == 2, image.Super.Size)
	}
	f.Fuzz(func(t *testing.T, raw []byte, second bool, size int64) {
		place := superAt1
		if second {
			place = superAt2
		}
		s, err := ufs.ReadSuperblock(bytes.NewReader(append(make([]byte, place), raw...)), size)
		if err != nil {
			return
		}
		if s.Size > size || s.Inodes() > ufs.MaxInodes {
			t.Fatalf("accepted %d inodes and %d bytes in %d", s.Inodes(), s.Size, size)
		}
		for _, g := range []int{0, s.Groups / 2, s.Groups - 1} {
			checkInside(t, s, s.GroupExtent(g))
			checkInside(t, s, ufs.Extent{Offset: s.InodeOffset(ufs.Ino((g+1)*s.InodesPerGroup - 1)), Length: int64(s.InodeSize)})
		}
		_, _ = s.ParseGroup(0, make([]byte, s.GroupExtent(0).Length))
	})
}

func FuzzGroup(f *testing.F) {
	images := seedImages(f)
	for i, image := range images {
		f.Add(uint(i), image.Read(image.Super.GroupExtent(0)))
	}
	f.Fuzz(func(t *testing.T, which uint, raw []byte) {
		s := images[which%uint(len(images))].Super
		group, _ := s.ParseGroup(0, raw)
		if group == nil {
			return
		}
		for i := range group.UsedBelow {
			if group.Used(i) && (i >= group.Initialised || group.Initialised > s.InodesPerGroup) {
				t.Fatalf("inode %d of %+v", i, group)
			}
		}
	})
}

// FuzzInode uses the same bytes for every indirect block, and follows only the first two and the last in each.
func FuzzInode(f *testing.F) {
	images := seedImages(f)
	for i, image := range images {
		_, indirect := image.Map(image.Lookup("f"))
		for _, name := range []string{".", "f", "l"} {
			f.Add(uint(i), image.Lookup(name).Raw, image.Read(indirect[0].Extent))
		}
	}
	f.Fuzz(func(t *testing.T, which uint, raw, pointers []byte) {
		s := images[which%uint(len(images))].Super
		var in ufs.Inode
		_ = s.ParseInode(3, raw, &in)
		if in.Raw == nil {
			return
		}
		s.Digest(raw, 0)
		extents, _ := s.AttrExtents(&in, nil)
		for _, e := range extents {
			checkInside(t, s, e)
		}
		var mapped int64
		var descend func([]ufs.Run, []ufs.Indirect, error)
		descend = func(runs []ufs.Run, below []ufs.Indirect, _ error) {
			for _, run := range runs {
				if checkInside(t, s, run.Extent); run.Logical < mapped || run.Logical+run.Length > in.Size {
					t.Fatalf("%v follows byte %d in a file of %d", run, mapped, in.Size)
				}
				mapped = run.Logical + run.Length
			}
			for i, block := range below {
				if checkInside(t, s, block.Extent); i < 2 || i == len(below)-1 {
					descend(s.Expand(&in, block, pointers, nil, nil))
				}
			}
		}
		descend(s.Direct(&in, nil, nil))
	})
}

func FuzzDirectory(f *testing.F) {
	images := seedImages(f)
	for i, image := range images {
		f.Add(uint(i), image.Contents(image.Inode(ufs.RootIno)))
	}
	f.Fuzz(func(t *testing.T, which uint, data []byte) {
		format := images[which%uint(len(images))].Super.DirFormat()
		sound := slices.DeleteFunc(names(t, format, data), func(name string) bool { return name == "!" })
		mended := format.Portable(data)
		if got := names(t, ufs.DirFormat{Order: format.Order, Block: 512}, mended); !slices.Equal(got, sound) || len(mended) < len(data) {
			t.Fatalf("%q became %q", sound, got)
		}
	})
}

func FuzzAttributes(f *testing.F) {
	f.Add([]byte(attrRecord + attrRecord))
	f.Fuzz(func(t *testing.T, area []byte) {
		left := len(area)
		for a, err := range ufs.ExtAttrs(le, area) {
			if left -= 7 + len(a.Name) + len(a.Value); err == nil && left < 0 {
				t.Fatal("the attributes are larger than their area")
			}
		}
	})
}
