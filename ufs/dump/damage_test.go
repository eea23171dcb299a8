package dump_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// These are the offsets, in a little-endian UFS2 volume, of the fields that the tests damage.
const (
	inodeSizeAt   = 16
	directAt      = 112
	indirectAt    = directAt + 12*8
	groupMagicAt  = 4
	groupBitmapAt = 92
)

func (s site) put(offset int64, values ...int64) {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	s.Patch(offset, data)
}

func (s site) dataAt(path string) int64 {
	runs, _ := s.At(path).Map()
	return runs[0].Offset
}

// fill makes every pointer in a block point to the block at target.
func (s site) fill(block, target int64) {
	pointer := binary.LittleEndian.AppendUint64(nil, uint64(target/int64(s.Super.FragSize)))
	s.Patch(block, bytes.Repeat(pointer, s.Super.BlockSize/8))
}

// loop gives a file three levels of indirect blocks, whose pointers all lead to the next in a cycle.
func (s site) loop(path string, size int64) {
	block, file := int64(s.Super.BlockSize), s.At(path)
	first := s.dataAt("spare")
	for level := range int64(3) {
		s.fill(first+level*block, first+(level+1)%3*block)
		s.put(file.InodeOffset()+indirectAt+8*level, (first+level*block)/int64(s.Super.FragSize))
	}
	s.put(file.InodeOffset()+inodeSizeAt, size)
}

func (s site) clearBitmap(group int) {
	header := s.Super.GroupExtent(group)
	at := binary.LittleEndian.Uint32(ufstest.OpenImage(s.t, s.Path).Read(header)[groupBitmapAt:])
	s.Patch(header.Offset+int64(at), make([]byte, s.Super.InodesPerGroup/8))
}

func TestDamageIsNamedAndCostsNothingElse(t *testing.T) {
	const letter, old = "home/ann/letter", "home/ann/old"
	for name, c := range map[string]struct {
		spoil   func(site)
		damaged int
		says    string
		except  string
	}{
		"a pointer loop": {
			func(s site) { s.loop(letter, 1<<30) }, 1, "./home/ann/letter (inode", letter + " spare",
		},
		"a pointer outside the volume": {
			func(s site) { s.put(s.At(letter).InodeOffset()+directAt, 1<<50) }, 1, "impossible block pointer", letter,
		},
		"a huge file": {
			func(s site) { s.put(s.At(letter).InodeOffset()+inodeSizeAt, 1<<45) }, 1, "./home/ann/letter (inode", letter,
		},
		"a negative size": {
			func(s site) { s.put(s.At(letter).InodeOffset()+inodeSizeAt, -1) }, 1, "impossible inode", letter,
		},
		"a huge attribute area": {
			func(s site) { s.At(letter).Edit(func(a *ufs.Attr) { a.ExtSize = 1 << 30 }); s.Sync() }, 1, "extended attributes", "",
		},
		"an attribute area without blocks": {
			func(s site) { s.At(letter).Edit(func(a *ufs.Attr) { a.ExtSize = 64 }); s.Sync() }, 1, "./home/ann/letter (inode", "",
		},
		"an unknown type": {
			func(s site) { s.Patch(s.At(old).InodeOffset(), []byte{0xff, 0xff}) }, 1, "./home/ann/old (inode", old,
		},
		"a huge directory": {
			func(s site) { s.put(s.At(old).InodeOffset()+inodeSizeAt, 8<<20) }, 1, "./home/ann/old (inode", old,
		},
		"a directory without blocks": {
			func(s site) { s.put(s.At(old).InodeOffset()+directAt, 0) }, 1, "the directory has a hole", old + "/diary",
		},
		"a directory of no length": {
			func(s site) { s.put(s.At(old).InodeOffset()+inodeSizeAt, 0) }, 0, "cannot be reached from the root", old + "/diary",
		},
		"a directory of noise": {
			func(s site) { s.Patch(s.dataAt(old), noise(9, 512)) }, 1, "damaged directory entry", old + "/diary",
		},
		"a directory flagged as a snapshot": {
			func(s site) { s.At(old).Edit(func(a *ufs.Attr) { a.Flags = ufs.FlagSnapshot }); s.Sync() }, 0, "", "",
		},
		"a directory inside itself": {
			func(s site) { s.SetEntry(old+"/up", s.At("home").Ino, ufs.TypeDir); s.Sync() }, 0, "more than one name", "",
		},
		"directories in a ring of their own": {
			func(s site) {
				s.SetEntry(old+"/up", s.At("home/ann").Ino, ufs.TypeDir)
				s.SetEntry("home/ann", 0, 0)
				s.Sync()
			}, 0, "cannot be reached from the root", "home/ann",
		},
		"an entry that names a free inode": {
			func(s site) { s.At(letter).Clear(); s.Sync() }, 1, "error: ./home/ann/letter (inode", letter,
		},
		"an entry that names a free inode after a crash": {
			func(s site) { s.At(letter).Clear(); s.Unclean = true; s.Sync() }, 0, "WARNING: ./home/ann/letter (inode", letter,
		},
		"an impossible inode that no bitmap marks, after a crash": {
			func(s site) {
				s.Unclean = true
				s.Sync()
				s.Patch(s.At(letter).InodeOffset(), []byte{0xff, 0xff})
				s.clearBitmap(int(s.At(letter).Ino) / s.Super.InodesPerGroup)
			}, 1, "./home/ann/letter (inode", letter,
		},
		"a blank inode": {
			func(s site) { s.Patch(s.At(letter).InodeOffset(), make([]byte, 256)) }, 1, "its inode is blank", letter,
		},
		"a blank inode without a name": {
			func(s site) {
				at := s.At(letter).InodeOffset()
				s.SetEntry(letter, 0, 0)
				s.Sync()
				s.Patch(at, make([]byte, 256))
			}, 1, "its inode is blank", letter,
		},
		"an entry that names no inode": {
			func(s site) { s.SetEntry("etc/\x1b[2J", 1<<32-1, ufs.TypeFile); s.Sync() }, 1, `[2J names inode 4294967295`, "",
		},
		"a group's header": {
			func(s site) { s.put(s.Super.GroupExtent(1).Offset+groupMagicAt, 0) }, 0, "scanning all its inodes", "",
		},
		"bitmaps that hide inodes": {
			func(s site) { s.clearBitmap(0); s.clearBitmap(3) }, 0, "", "",
		},
		"bitmaps that hide inodes after a crash": {
			func(s site) { s.Unclean = true; s.Sync(); s.clearBitmap(3) }, 0, "", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, mkfs.Options{SoftUpdates: true, BlockSize: 8192})
			s.Limit = 12 << 20
			s.WriteFile("spare", noise(8, 3*8192))
			if s.Group = 3; strings.HasPrefix(name, "bitmaps") {
				for i := range 140 { // These reach into a second page of inodes.
					s.Symlink("target", fmt.Sprint("etc/", i))
				}
			}
			s.evening()
			want, except := s.tree(), []string{"./clock"}
			for path := range strings.FieldsSeq(c.except) {
				except = append(except, "./"+path)
			}
			c.spoil(s)
			for range 2 {
				r := s.Dump(s.Path, 0).Loses(c.damaged).Says(c.says)
				if strings.Contains(r.Log, "\x1b") {
					t.Errorf("the log is not escaped: %q", r.Log)
				}
			}
			if log, err := s.Salvages(want, except...); c.damaged > 0 && err == nil {
				t.Errorf("restore does not tell of the loss:\n%s", log)
			}
		})
	}
}

func TestFilesThatAllShareBlocksAreRefused(t *testing.T) {
	s := newSite(t, mkfs.Options{Size: 2 << 20, BlockSize: 8192})
	s.Limit = 6 * s.Super.Size
	s.WriteFile("spare", noise(8, 3*8192))
	for i := range 50 {
		s.WriteFile(fmt.Sprint(i), nil)
	}
	s.evening()
	for i := range 50 {
		s.loop(fmt.Sprint(i), 4<<20)
	}
	if err := s.Try(s.Path, 0).Err; err == nil || !strings.Contains(err.Error(), "run fsck") {
		t.Errorf("got %v", err)
	}
}

func TestALostRootIsRefused(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.evening()
	s.put(s.InodeOffset(), 0)
	if err := s.Try(s.Path, 0).Err; err == nil || !strings.Contains(err.Error(), s.Path+": the root directory is lost") {
		t.Errorf("got %v", err)
	}
}

func TestAnImageCutShortDuringTheDumpFails(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.evening()
	s.Prepared = func() { must(t, os.Truncate(s.Path, 128<<10)) }
	if r := s.Try(s.Path, 0); r.Err == nil {
		t.Errorf("it succeeded:\n%s", r.Log)
	}
}

func TestAnIncrementalTellsOfDamageThatItDoesNotTake(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.night(0)
	s.At("etc/rc").Append([]byte("which restore cannot place"))
	s.evening()
	want := s.tree()
	s.Patch(s.dataAt("etc"), make([]byte, 512))
	s.Refresh = true
	s.Dump(s.Path, 1).Loses(1).Says("error: ./etc (inode")
	s.restoreFails(want, "./etc: dump could not read it", "./etc")
}

func TestALostInodeKeepsItsOlderCopy(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.night(0)
	s.evening()
	want := s.tree()
	s.Patch(s.At("etc/rc").InodeOffset(), []byte{0xff, 0xff})
	s.Dump(s.Path, 1).Loses(1).Says("error: ./etc/rc (inode")
	s.restoreFails(want, "./etc/rc: dump could not read it, so this is an older copy")
}

// dumpWithBadInode damages a file's inode for the length of one dump.
func (s site) dumpWithBadInode(path string, level int) {
	at := s.At(path).InodeOffset()
	mode := ufstest.OpenImage(s.t, s.Path).Read(ufs.Extent{Offset: at, Length: 2})
	s.Patch(at, []byte{0xff, 0xff})
	s.Dump(s.Path, level).Loses(1)
	s.Patch(at, mode)
}

func TestAnInodeThatCanBeReadAgainIsInTheNextDump(t *testing.T) {
	for path, full := range map[string]bool{"etc/rc": false, "home/ann": true} {
		s := newSite(t, mkfs.Options{})
		s.evening()
		s.dumpWithBadInode(path, 0)
		if r := s.night(1).Loses(0); r.Base.IsZero() != full {
			t.Errorf("%s: the dump builds on %v\n%s", path, r.Base, r.Log)
		}
		s.bothRestore(s.tree())
	}
}

func TestALostInodeThatMayBeReusedGetsNoOlderCopy(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.night(0)
	public := s.reuse("etc/rc", "etc/public")
	s.evening()
	want := s.tree().Without(below("etc/public"))
	s.Patch(public.InodeOffset(), []byte{0xff, 0xff})
	s.Dump(s.Path, 1).Loses(1)
	s.restoreFails(want, "./etc/public: is lost")
	if slices.ContainsFunc(s.stockRestore(), below("etc/public")) {
		t.Error("the stock restore gives it the old file's contents")
	}
}

func TestALostInodeThatIsLaterReusedUnderNoDump(t *testing.T) {
	s := newSite(t, mkfs.Options{Generations: true})
	s.night(0)
	s.evening()
	s.dumpWithBadInode("etc/rc", 1)
	s.reuse("etc/rc", "etc/core").Chflags(ufs.FlagNoDump)
	s.night(2).Loses(0)
	s.bothRestore(s.tree().Without(below("etc/core")))
}

func TestEveryLostInodeIsListedInTheArchive(t *testing.T) {
	const files = 2000 // One block of end records cannot list so many.
	s := newSite(t, mkfs.Options{Inodes: 4 * files})
	var inodes []int64
	for i := range files {
		inodes = append(inodes, s.WriteFile(fmt.Sprint("etc/", i), nil).InodeOffset())
	}
	s.evening()
	want := s.tree()
	for _, at := range inodes {
		s.Patch(at, make([]byte, 256))
	}
	s.Dump(s.Path, 0).Loses(files)
	if log, _ := s.Salvages(want, "./etc"); strings.Count(log, "is lost") != files {
		t.Errorf("restore names %d", strings.Count(log, "is lost"))
	}
	s.stockRestore()
}

func TestAnInodeThatFailsItsCheckHashIsDumpedAndNamed(t *testing.T) {
	s := newSite(t, mkfs.Options{CheckHashes: true})
	s.evening()
	rc := s.At("etc/rc")
	s.Patch(rc.InodeOffset()+4, []byte{7})
	if got := s.Dump(s.Path, 0).Loses(1).Says("./etc/rc (inode", "check-hash").Files()[rc.Ino]; !bytes.Equal(got.Data, noise(1, 3000)) {
		t.Error("its contents are lost")
	}
}

func TestOnlySoManyFilesAreNamed(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.Unclean = true
	for i := range ufs.Ino(1100) {
		s.SetEntry(fmt.Sprint("etc/", i), 1<<20+i, ufs.TypeFile)
	}
	if r := s.night(0).Says("more files have such trouble"); strings.Count(r.Log, "names a free inode") != 1000 {
		t.Errorf("%d are named", strings.Count(r.Log, "names a free inode"))
	}
}

// fuzzVolume returns a small image, and the parts of it that hold structures.
func fuzzVolume(f *testing.F, version int) (image []byte, structures []ufs.Extent) {
	v := mkfs.New(f, mkfs.Options{Size: 1 << 20, Version: version, BlockSize: 4096, Groups: 2, Time: start})
	nodes := []mkfs.Node{
		v.Node, v.Mkdir("dir"), v.Mkdir("dir/tmp").Chflags(ufs.FlagNoDump), v.WriteFile("dir/tmp/file", noise(1, 5000)),
		v.WriteFile("far", nil).WriteAt(noise(2, 9000), 12*4096).WriteAt(noise(3, 100), 5<<20),
		v.Symlink("short", "link"), v.Symlink(strings.Repeat("long", 50), "dir/link"), v.Mknod("null", ufs.TypeChar|0o666, 1),
	}
	if version == 2 {
		v.At("dir").SetAttrs(ufs.ExtAttr{Namespace: ufs.NamespaceUser, Name: "note", Value: []byte("value")})
	}
	v.Advance(time.Hour)
	v.Sync()
	structures = []ufs.Extent{{Offset: v.Super.Offset, Length: 216}, {Offset: v.Super.Offset + 1000, Length: 376}}
	for g := range v.Super.Groups {
		structures = append(structures, ufs.Extent{Offset: v.Super.GroupExtent(g).Offset, Length: 256})
	}
	for _, n := range nodes {
		structures = append(structures, ufs.Extent{Offset: n.InodeOffset(), Length: int64(v.Super.InodeSize)})
		runs, indirect := n.Map()
		if n.Stat().Mode.Type() == ufs.TypeDir {
			structures = append(structures, ufs.Extent{Offset: runs[0].Offset, Length: 96})
		}
		for _, block := range indirect {
			structures = append(structures, ufs.Extent{Offset: block.Offset, Length: 32})
		}
	}
	return testenv.ReadFile(f, v.Path), structures
}

// FuzzVolume takes its input three bytes at a time: a structure, a place in it, and a value.
func FuzzVolume(f *testing.F) {
	var images [2][]byte
	var structures [2][]ufs.Extent
	for i := range images {
		images[i], structures[i] = fuzzVolume(f, i+1)
	}
	for seed := range testenv.Scale(40, 2000) {
		f.Add(seed%2 == 0, noise(byte(seed), 4000)[seed:][:3*(1+seed%12)])
	}
	f.Fuzz(func(t *testing.T, ufs2 bool, edits []byte) {
		kind := 0
		if ufs2 {
			kind = 1
		}
		image := bytes.Clone(images[kind])
		for ; len(edits) >= 3; edits = edits[3:] {
			e := structures[kind][int(edits[0])%len(structures[kind])]
			image[e.Offset+int64(edits[1])*e.Length/256] = edits[2]
		}
		h, path := dumptest.NewHost(t), t.TempDir()+"/image"
		h.Limit, h.Cache.Dir = 16<<20, ""
		h.HonourNoDump = len(edits)
		must(t, os.WriteFile(path, image, 0o600))

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		watchdog := time.AfterFunc(2*time.Minute, func() { panic("the dump hangs") })
		r := h.Try(path, 0)
		watchdog.Stop()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 256<<20 {
			t.Errorf("it allocated %d bytes", used)
		}
		switch {
		case r.Err == nil:
			if _, ok := r.Files()[ufs.RootIno]; !ok {
				t.Error("the archive has no root")
			}
		case !errors.Is(r.Err, io.ErrShortBuffer) && !strings.Contains(r.Err.Error(), path) && !strings.Contains(r.Err.Error(), "run fsck"):
			t.Errorf("the dump broke off: %v", r.Err)
		}
	})
}
