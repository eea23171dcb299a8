package ufs_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

var le = binary.LittleEndian

const (
	superAt1 = 8192
	superAt2 = 65536
)

func corpus(t *testing.T, name string) *ufstest.Image {
	return ufstest.OpenImage(t, ufstest.Corpus(t, name))
}

// emptyVolume returns an image of 1 MiB.
func emptyVolume(t testing.TB, o mkfs.Options) []byte {
	o.Size, o.BlockSize = 1<<20, 8192
	return testenv.ReadFile(t, mkfs.New(t, o).Path)
}

func readSuper(image []byte) (*ufs.Superblock, error) {
	return ufs.ReadSuperblock(bytes.NewReader(image), int64(len(image)))
}

// patched overwrites some 32-bit words of the superblock at place, in a copy of the image, and parses the result.
func patched(image []byte, place int, words map[int]uint32) (*ufs.Superblock, error) {
	image = slices.Clone(image)
	for at, v := range words {
		le.PutUint32(image[place+at:], v)
	}
	return readSuper(image)
}

func TestCorpusSuperblocks(t *testing.T) {
	s := corpus(t, "freebsd-ufs2-be-bigdir").Super
	if s.Version != 2 || s.Order != binary.BigEndian || s.BlockSize != 32768 || s.FragSize != 4096 || s.Groups != 4 ||
		s.Size != 16<<20 || !s.Clean || s.NeedsCheck || !s.SoftUpdates || s.LastWrite.Unix() != 1722696136 || s.LastMount.Unix() != 1722696118 {
		t.Errorf("FreeBSD: %+v", s)
	}
	s = corpus(t, "darwin-ufs1-be").Super
	if s.Label != "untitled" || s.DirFormat().Block != 1024 || s.Inodes() != 2*992 || s.GroupExtent(1).Offset != (4096+16+24)*1024 {
		t.Errorf("Darwin: %+v", s)
	}
	if corpus(t, "ufs1-le-unclean").Super.Clean {
		t.Error("the unclean volume passes for clean")
	}
	for name, want := range map[string]error{
		"ufs2-le-truncated": ufs.ErrTruncated, "label-mbr-bsd": ufs.ErrNotUFS,
		"label-gpt-disklabel64": ufs.ErrNotUFS, "freebsd-ufs1-mbr-disklabel": ufs.ErrNotUFS,
	} {
		if _, err := readSuper(testenv.ReadFile(t, ufstest.Corpus(t, name))); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestMakefsImages(t *testing.T) {
	makefs, tree := testenv.Tool(t, "makefs"), t.TempDir()
	testenv.Must(t, os.Mkdir(filepath.Join(tree, "dir"), 0o755))
	testenv.Must(t, os.WriteFile(filepath.Join(tree, "dir", "file"), bytes.Repeat([]byte("0123456789"), 100_001), 0o644))
	testenv.Must(t, os.Link(filepath.Join(tree, "dir", "file"), filepath.Join(tree, "link")))
	for _, length := range []int{59, 60, 119, 120} {
		testenv.Must(t, os.Symlink(strings.Repeat("x", length), filepath.Join(tree, strings.Repeat("l", length))))
	}
	isDir := func(r ufstest.Row) bool { return r.Type == "d" } // Hosts count a directory's links differently.
	want := ufstest.ReadTree(t, tree).Without(isDir)
	for _, args := range []string{
		"-B le -o version=1", "-B be -o version=1,bsize=4096,fsize=512", "-B le -o version=1,bsize=65536,fsize=8192",
		"-B le -o version=2", "-B be -o version=2,bsize=32768,fsize=32768", "-B le -o version=2,bsize=65536,fsize=8192",
	} {
		path := filepath.Join(t.TempDir(), "volume.img")
		if out, err := exec.Command(makefs, append(strings.Fields("-t ffs -s 8m -f 100 "+args), path, tree)...).CombinedOutput(); err != nil {
			t.Fatalf("makefs %s: %v\n%s", args, err, out)
		}
		image := ufstest.OpenImage(t, path)
		if diff := want.Diff(image.Manifest().Without(isDir)); diff != "" {
			t.Errorf("%s: %s", args, diff)
		}
		checkBitmaps(t, image)
	}
}

func TestImpossibleGeometryNamesTheField(t *testing.T) {
	one, two := emptyVolume(t, mkfs.Options{Version: 1}), emptyVolume(t, mkfs.Options{})
	fields := map[string]int{
		"fs_cblkno": 12, "fs_iblkno": 16, "fs_dblkno": 20, "fs_ncg": 44, "fs_bsize": 48, "fs_fsize": 52, "fs_frag": 56,
		"fs_sbsize": 104, "fs_nindir": 116, "fs_inopb": 120, "fs_cgsize": 160, "fs_ipg": 184, "fs_fpg": 188, "fs_size": 1080,
	}
	refused := func(field string, image []byte, place, at int, values ...uint32) {
		for _, v := range values {
			if _, err := patched(image, place, map[int]uint32{at: v}); !errors.Is(err, ufs.ErrGeometry) || !strings.Contains(err.Error(), field+" ") {
				t.Errorf("%s = %#x: got %v", field, v, err)
			}
		}
	}
	for field, at := range fields {
		refused(field, two, superAt2, at, 0, 1<<30, 1<<32-1)
	}
	refused("fs_bsize", two, superAt2, 48, 12288)
	refused("fs_maxsymlinklen", two, superAt2, 1320, 121, 1<<32-1)
	refused("fs_size", one, superAt1, 36, 0, 1<<30)
	refused("fs_old_cgoffset", one, superAt1, 24, 200, 1<<32-1)
}

func TestShortVolumes(t *testing.T) {
	image := emptyVolume(t, mkfs.Options{})
	for size, want := range map[int]error{0: ufs.ErrNotUFS, 1: ufs.ErrNotUFS, superAt2 + 1375: ufs.ErrNotUFS, superAt2 + 1376: ufs.ErrTruncated, len(image) - 1: ufs.ErrTruncated} {
		if _, err := readSuper(image[:size]); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}

func TestBackupsAreNotUsed(t *testing.T) {
	image := testenv.ReadFile(t, mkfs.New(t, mkfs.Options{Version: 1, BlockSize: 65536, Size: 4 << 20}).Path)
	if le.Uint32(image[superAt2+1372:]) != 0x011954 {
		t.Fatal("the first backup should lie where UFS2 has its superblock")
	}
	if _, err := patched(image, superAt1, map[int]uint32{1372: 0}); !errors.Is(err, ufs.ErrNotUFS) {
		t.Errorf("got %v", err)
	}
}

func TestSuperblockDialects(t *testing.T) {
	plain, hashed := emptyVolume(t, mkfs.Options{}), emptyVolume(t, mkfs.Options{CheckHashes: true})
	if s, err := patched(plain, superAt2, map[int]uint32{1372: 0x19012038}); err != nil || s.Version != 2 {
		t.Errorf("NetBSD's magic for attributes: %v", err)
	}
	if s, err := patched(plain, superAt2, map[int]uint32{1308: 2, 1312: 0x6a1d4bff}); err != nil || !s.SoftUpdates || s.NeedsCheck {
		t.Errorf("OpenBSD's flags and fsck time: %+v, %v", s, err)
	}
	if s, err := patched(plain, superAt2, map[int]uint32{32: 2000000000}); err != nil || s.LastWrite.Unix() != 2000000000 {
		t.Errorf("Linux's last write: %+v, %v", s, err)
	}
	if s, err := patched(plain, superAt2, map[int]uint32{208: 0x80000200}); err != nil || s.Clean {
		t.Errorf("NetBSD's mark while mounted: %+v, %v", s, err)
	}
	if _, err := patched(hashed, superAt2, map[int]uint32{60: 1}); !errors.Is(err, ufs.ErrSuperblockHash) {
		t.Errorf("a changed field: got %v", err)
	}
	if _, err := patched(hashed, superAt2, map[int]uint32{1312: 0}); err != nil {
		t.Errorf("stale hashes after a kernel that keeps none: %v", err)
	}
	far := slices.Clone(plain)
	copy(far[262144:], plain[superAt2:][:2048])
	clear(far[superAt2:][:2048])
	if s, err := patched(far, 262144, map[int]uint32{1000: 262144}); err != nil || s.Offset != 262144 {
		t.Errorf("a superblock at 256 KiB: %v", err)
	}
}

func TestSuperblockReads(t *testing.T) {
	for version, place := range map[int]int64{1: superAt1, 2: superAt2} {
		image := bytes.NewReader(emptyVolume(t, mkfs.Options{Version: version}))
		disk := &ufstest.BadDisk{ReaderAt: image, Bad: -1}
		if _, err := ufs.ReadSuperblock(disk, image.Size()); err != nil || disk.Reads != 1 {
			t.Errorf("UFS%d: %d reads, %v", version, disk.Reads, err)
		}
		if _, err := ufs.ReadSuperblock(&ufstest.BadDisk{ReaderAt: image, Bad: 40000}, image.Size()); err != nil {
			t.Errorf("UFS%d with a bad sector beside the superblock: %v", version, err)
		}
		if _, err := ufs.ReadSuperblock(&ufstest.BadDisk{ReaderAt: image, Bad: place}, image.Size()); !errors.Is(err, syscall.EIO) {
			t.Errorf("UFS%d with a bad sector in the superblock: %v", version, err)
		}
	}
}
