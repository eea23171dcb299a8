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

// inodeOf makes a new volume, and returns it with the inode of the file that prepare creates.
func inodeOf(t testing.TB, o mkfs.Options, prepare func(*mkfs.FS) mkfs.Node) (*ufstest.Image, *ufs.Inode) {
	fs := mkfs.New(t, o)
	node := prepare(fs)
	fs.Sync()
	image := ufstest.OpenImage(t, fs.Path)
	return image, image.Inode(node.Ino)
}

func smallFile(fs *mkfs.FS) mkfs.Node { return fs.WriteFile("f", []byte("data")) }

func TestCorpusInode(t *testing.T) {
	in := corpus(t, "ufs2-le-small").Inode(ufs.RootIno)
	if in.Atime.Sec != 1650636914 || in.Birth.Sec != 1650636914 || in.Ctime.Compare(in.Birth) <= 0 || in.Allocated != 4096 {
		t.Errorf("got %+v", in.Attr)
	}
}

func TestInodeFields(t *testing.T) {
	two := ufs.Attr{
		Ino: 3, Mode: ufs.TypeChar | 0o4640, Links: 40000, UID: 4000000000, GID: 70000, Flags: ufs.FlagNoDump, Gen: 7, Rdev: 0x80000801,
		Atime: ufs.Time{Sec: 1, Nsec: 2}, Mtime: ufs.Time{Sec: -86400, Nsec: 3}, Ctime: ufs.Time{Sec: 4, Nsec: 999999999}, Birth: ufs.Time{Sec: 1 << 33, Nsec: 6},
	}
	one := two
	one.Birth = ufs.Time{}
	late := one
	late.Mtime.Sec, late.Ctime.Sec = 2300000000, 2400000000
	old := one
	old.UID, old.GID = 60000, 20
	for _, c := range []struct {
		mkfs.Options
		want ufs.Attr
	}{{mkfs.Options{}, two}, {mkfs.Options{Version: 1}, one}, {mkfs.Options{Version: 1}, late}, {mkfs.Options{Old: true}, old}} {
		_, in := inodeOf(t, c.Options, func(fs *mkfs.FS) mkfs.Node {
			return fs.WriteFile("f", nil).Edit(func(a *ufs.Attr) { *a = c.want })
		})
		if in.Attr != c.want {
			t.Errorf("got  %+v\nwant %+v", in.Attr, c.want)
		}
	}
}

func TestDamagedInodes(t *testing.T) {
	image, sound := inodeOf(t, mkfs.Options{CheckHashes: true}, smallFile)
	for name, c := range map[string]struct {
		damage func(raw []byte)
		rehash bool
		want   error
		size   int64
	}{
		"free":             {func(raw []byte) { le.PutUint16(raw, 0) }, false, nil, 0},
		"flipped bit":      {func(raw []byte) { raw[4]++ }, false, ufs.ErrInodeHash, 4},
		"no type":          {func(raw []byte) { le.PutUint16(raw, 0o644) }, false, ufs.ErrBadInode, 0},
		"negative size":    {func(raw []byte) { raw[23] = 0x80 }, true, ufs.ErrBadInode, 0},
		"unreachable size": {func(raw []byte) { raw[23] = 1 }, true, ufs.ErrBadInode, 0},
		"huge symlink":     {func(raw []byte) { le.PutUint16(raw, 0o120777); raw[18] = 1 }, true, ufs.ErrBadInode, 0},
		"huge directory":   {func(raw []byte) { le.PutUint16(raw, 0o040777); raw[19] = 2 }, true, ufs.ErrBadInode, 0},
		"huge attributes":  {func(raw []byte) { raw[95] = 1 }, true, ufs.ErrAttrSize, 4},
		"FIFO with a size": {func(raw []byte) { le.PutUint16(raw, 0o010644) }, true, nil, 0},
	} {
		raw := slices.Clone(sound.Raw)
		if c.damage(raw); c.rehash {
			le.PutUint32(raw[244:], ufs.CheckHash(raw, 244))
		}
		var in ufs.Inode
		if err := image.Super.ParseInode(sound.Ino, raw, &in); !errors.Is(err, c.want) || in.Size != c.size || in.ExtSize != 0 {
			t.Errorf("%s: got %v and %+v", name, err, in.Attr)
		}
	}
}

func TestDigestIgnoresOnlyWhatReadingChanges(t *testing.T) {
	for version, ignored := range map[int][]int{1: {16, 20}, 2: {32, 36, 68, 244}} {
		image, in := inodeOf(t, mkfs.Options{Version: version}, smallFile)
		s := image.Super
		before := s.Digest(in.Raw, 1)
		for at := range in.Raw {
			in.Raw[at] ^= 1
			if same := s.Digest(in.Raw, 1) == before; same != slices.Contains(ignored, at&^3) {
				t.Errorf("UFS%d, byte %d: ignored is %v", version, at, same)
			}
			in.Raw[at] ^= 1
		}
		if s.Digest(in.Raw, 2) == before {
			t.Error("the seed is ignored")
		}
	}
}

func BenchmarkInodeScan(b *testing.B) {
	image, in := inodeOf(b, mkfs.Options{CheckHashes: true}, smallFile)
	b.ReportAllocs()
	for b.Loop() {
		_ = image.Super.ParseInode(in.Ino, in.Raw, in)
		image.Super.Digest(in.Raw, 1)
	}
}

func TestOldInlineLink(t *testing.T) {
	image, in := inodeOf(t, mkfs.Options{Old: true}, func(fs *mkfs.FS) mkfs.Node { return fs.Symlink("far", "l") })
	if _, inline := image.Super.InlineLink(in); inline {
		t.Error("a link with a block passes for inline")
	}
	in.Allocated = 0
	copy(in.Raw[40:], "own")
	if target, _ := image.Super.InlineLink(in); string(target) != "own" {
		t.Errorf("got %q", target)
	}
}

func TestKernelWritten(t *testing.T) {
	const journal = ufs.FlagNoDump | ufs.FlagSystemImmutable | ufs.FlagSystemNoUnlink
	image := emptyVolume(t, mkfs.Options{})
	for name, c := range map[string]struct {
		super map[int]uint32
		flags uint32
		want  bool
	}{
		"snapshot":              {nil, ufs.FlagSnapshot, true},
		"NetBSD's log":          {nil, ufs.FlagLog, true},
		"FreeBSD's journal":     {map[int]uint32{1312: 0xa}, journal, true},
		"its flags, no journal": {nil, journal, false},
		"a file beside it":      {map[int]uint32{1312: 0xa}, ufs.FlagNoDump, false},
		"NetBSD's quotas":       {map[int]uint32{904: 0xb746915e, 920: 5}, 0, true},
		"no quota magic":        {map[int]uint32{920: 5}, 0, false},
	} {
		s, err := patched(image, superAt2, c.super)
		testenv.Must(t, err)
		if got := s.KernelWritten(&ufs.Inode{Attr: ufs.Attr{Ino: 5, Flags: c.flags}}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
