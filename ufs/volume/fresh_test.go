package volume_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const (
	small = 20_000
	large = 1 << 20
	// bystanders is the total size of the files that no test changes.
	bystanders = 8 * small
)

var noise, must = dumptest.Noise, testenv.Must

// settle unmounts the volume an hour after its last change.
func settle(v *mkfs.FS) {
	v.Advance(time.Hour)
	v.Sync()
}

// ordinary returns a settled volume with the small files dir/a and dir/b, and the bystanders.
func ordinary(t *testing.T, o mkfs.Options) (*mkfs.FS, *dumptest.Host) {
	o.Size = max(o.Size, 8<<20)
	if o.Time.IsZero() {
		o.Time = time.Date(2020, 6, 1, 9, 0, 0, 0, time.UTC)
	}
	v := mkfs.New(t, o)
	others := v.Mkdir("others")
	for i := range byte(bystanders / small) {
		others.WriteFile(fmt.Sprint(i), noise(100+i, small))
	}
	dir := v.Mkdir("dir")
	dir.WriteFile("a", noise(1, small))
	dir.WriteFile("b", noise(2, small))
	settle(v)
	return v, dumptest.NewHost(t)
}

// onImageAndDevice runs a test on both kinds of source, since only an image file has timestamps that show writes.
func onImageAndDevice(t *testing.T, test func(t *testing.T, v *mkfs.FS, h *dumptest.Host, source string)) {
	for _, kind := range []string{"image", "device"} {
		t.Run(kind, func(t *testing.T) {
			v, h := ordinary(t, mkfs.Options{})
			source := v.Path
			if kind == "device" {
				source = dumptest.Device(t, v.Path)
			}
			test(t, v, h, source)
		})
	}
}

func TestRule1InodesComeFromTheSource(t *testing.T) {
	onImageAndDevice(t, func(t *testing.T, v *mkfs.FS, h *dumptest.Host, source string) {
		v.LastWrite = v.Now // The superblock stays as it is.
		h.Dump(source, 0).Cold()
		h.Dump(source, 0).Quiet().Warm(bystanders)
		v.At("dir/a").Edit(func(a *ufs.Attr) { a.UID = 7 })
		v.Sync()
		h.Dump(source, 0).Warm(bystanders)
		h.Restores(ufstest.ReadImage(t, v.Path))
	})
}

func TestRule2TheInodeIsTheVersion(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{CheckHashes: true})
	attr := func(seed byte) ufs.ExtAttr {
		return ufs.ExtAttr{Namespace: ufs.NamespaceUser, Name: "note", Value: noise(seed, 100)}
	}
	far := v.WriteFile("far", nil).WriteAt(noise(3, 100), 14*32768).SetAttrs(attr(4))
	settle(v)
	h.Dump(v.Path, 0)

	before := v.At("dir/a").Stat()
	v.At("dir/a").WriteAt(noise(5, small), 0).Chtimes(before.Atime.Time(), before.Mtime.Time())
	v.Rename("dir/b", "dir/c")
	far.WriteAt(noise(6, 100), 13*32768).SetAttrs(attr(7))
	settle(v)
	all := h.Dump(v.Path, 0).Quiet().Warm(bystanders)

	for _, name := range v.At("others").Names() {
		v.At("others/" + name).Access()
	}
	settle(v)
	h.Dump(v.Path, 0).Quiet().Warm(all.DiskHitBytes + 2*small)
}

func TestRule3AFileWrittenTwiceInOneTick(t *testing.T) {
	onImageAndDevice(t, func(t *testing.T, v *mkfs.FS, h *dumptest.Host, source string) {
		v.Tick = 0
		v.At("dir/a").WriteAt(noise(3, small), 0)
		v.Sync()
		h.Dump(source, 0)
		v.At("dir/a").WriteAt(noise(4, small), 0)
		v.Sync()
		h.Dump(source, 1)
		v.At("dir/a").WriteAt(noise(5, small), 0)
		settle(v)
		h.Dump(source, 0).Hits(bystanders+small, bystanders+2*small-1)
		h.Dump(source, 0).Warm(bystanders + 2*small)
	})
}

func TestRule3DataThatLandsAfterItsInode(t *testing.T) {
	onImageAndDevice(t, func(t *testing.T, v *mkfs.FS, h *dumptest.Host, source string) {
		v.Unclean = true
		late := v.WriteFile("late", make([]byte, small))
		v.Advance(2 * time.Minute)
		v.Sync()
		h.Dump(source, 0)
		late.Overwrite(noise(3, small), 0)
		settle(v)
		h.Dump(source, 0).Warm(bystanders)
	})
}

func TestRule3AVolumeClockThatRunsAhead(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	v.Now = time.Now().Add(-5 * time.Second) // This keeps the dump date from following the clock.
	late := v.WriteFile("late", make([]byte, small))
	v.Advance(24 * time.Hour)
	v.Sync()
	h.Dump(v.Path, 0)
	late.Overwrite(noise(3, small), 0)
	v.Sync()
	h.Dump(v.Path, 0).Warm(bystanders)
}

func TestRule3AnUntouchedImageIsWarmAtOnce(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	v.WriteFile("new", noise(3, small))
	v.Sync()
	h.Dump(v.Path, 0)
	h.Dump(v.Path, 0).Quiet().Warm(bystanders + 3*small)
}

func TestRule3BlocksHandedToAnotherFileAreNotCommitted(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	original := dumptest.Copy(t, v.Path, v.Path+".original")
	h.Prepared = func() {
		v.Remove("dir/a")
		v.WriteFile("dir/other", noise(3, small))
		settle(v)
	}
	if err := h.Try(v.Path, 0).Err; !errors.Is(err, volume.ErrNotAtRest) {
		t.Errorf("got %v", err)
	}
	h.Prepared = nil
	h.Dump(original, 0).Warm(bystanders)
}

// stallingSource stops answering once it is told to.
type stallingSource struct {
	locate.Source
	stalled atomic.Bool
}

func (s *stallingSource) ReadResident([]byte, int64) bool { return false }

func (s *stallingSource) Read(ctx context.Context, p []byte, offset int64) error {
	if s.stalled.Load() {
		<-ctx.Done()
	}
	return s.Source.Read(ctx, p, offset)
}

func TestRule3ClosingDoesNotWaitForAStalledSource(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	target, err := locate.Open(t.Context(), locate.Request{Operand: v.Path})
	must(t, err)
	defer target.Close()
	source, cache := &stallingSource{Source: target.Source}, tier.Open(h.Cache)
	defer cache.Close()
	target.Source, target.Writable = source, true
	opened, err := volume.Open(t.Context(), target, volume.Options{Cache: cache})
	must(t, err)
	for _, err := range opened.Read(t.Context(), opened.InUse) {
		must(t, err)
	}
	source.stalled.Store(true)
	defer time.AfterFunc(time.Minute, func() { panic("Close hangs") }).Stop()
	opened.Close()
}

func TestRule3ALiveFileIsReadByItsPresentInode(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	a, b, grown := v.At("dir/a").Ino, v.At("dir/b").Ino, v.WriteFile("grown", nil)
	settle(v)
	h.Located = func(t *locate.Target) { t.Writable = true }
	h.Prepared = func() {
		v.At("dir/a").Truncate(0)
		v.WriteFile("dir/secret", noise(3, small))
		v.Remove("dir/b")
		grown.Append(noise(4, 100))
		v.Sync()
	}
	files := h.Try(v.Path, 0).Loses(0).Says("./dir/a (inode", "changed during the dump").Files()
	if len(files[a].Data) != 0 || len(files[b].Data) != 0 {
		t.Error("an emptied or deleted file has contents")
	}
	if len(files[grown.Ino].Data) != 100 {
		t.Error("a file lacks what it gained before it was read")
	}
}

func TestRule4ALargeFileUnderAnUnchangedInode(t *testing.T) {
	onImageAndDevice(t, func(t *testing.T, v *mkfs.FS, h *dumptest.Host, source string) {
		swap := v.WriteFile("swap", noise(3, large))
		v.Advance(time.Hour)
		v.WriteFile("newer", nil) // Otherwise every incremental would take swap, as the newest file.
		settle(v)
		h.Dump(source, 0)
		h.Dump(source, 0).Quiet().Warm(bystanders + large)

		swap.Overwrite(noise(4, 100), large-100)
		settle(v)
		h.Dump(source, 1)
		r := h.Dump(source, 0).Says("reading files of 1 MiB and more from the source").Hits(bystanders, large-1)
		if r.WrittenBytes > large/2 {
			t.Errorf("%d bytes were written for one changed piece", r.WrittenBytes)
		}
		h.Dump(source, 0).Quiet().Warm(bystanders + large)
	})
}

func TestRule4ATouchedImageIsNoRerun(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	swap := v.WriteFile("swap", noise(3, large))
	settle(v)
	h.Dump(v.Path, 0)
	swap.Overwrite(noise(4, 100), 0)
	v.Sync()
	h.Dump(v.Path, 0).Warm(bystanders)
}

func TestRule4AnUncleanDeviceHasNoRerun(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	swap := v.WriteFile("swap", noise(3, large))
	v.Unclean = true
	settle(v)
	device := dumptest.Device(t, v.Path)
	h.Dump(device, 0)
	swap.Overwrite(noise(4, 100), 0)
	v.Sync()
	h.Dump(device, 0).Warm(bystanders)
}

func TestRule4AnIncrementalTrustsLargeFiles(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	h.Dump(v.Path, 0)
	v.WriteFile("film", noise(3, large))
	settle(v)
	h.Dump(v.Path, 1)
	v.WriteFile("more", nil)
	settle(v)
	h.Dump(v.Path, 1).Quiet().Warm(large)
}

func TestRule4JournalsAndQuotasAreNeverCached(t *testing.T) {
	for name, flags := range map[string]uint32{".sujournal": 0, "quota.user": 0, "quota.group": 0, "log": ufs.FlagLog} {
		t.Run(name, func(t *testing.T) {
			v, h := ordinary(t, mkfs.Options{})
			file := v.WriteFile(name, noise(3, small)).Chflags(flags)
			settle(v)
			h.Dump(v.Path, 0)
			file.Overwrite(noise(4, small), 0)
			settle(v)
			h.Dump(v.Path, 0).Quiet().Warm(bystanders)
			h.Dump(v.Path, 0).Hits(bystanders, bystanders+3*small-1)
		})
	}
}

func TestRule5AnImageRebuiltWithTheSameInodes(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{WholeSeconds: true})
	h.Dump(v.Path, 0)
	h.Dump(v.Path, 0).Quiet().Warm(bystanders)
	v.At("dir/a").Overwrite(noise(3, small), 0)
	v.Sync()
	h.Dump(v.Path, 0).Says("nothing shows that this is the same volume").Cold()
}

func TestRule5AnImageRebuiltByMakefs(t *testing.T) {
	makefs, tree, h := testenv.Tool(t, "makefs"), t.TempDir(), dumptest.NewHost(t)
	image := filepath.Join(t.TempDir(), "built.img")
	var inodes [2][]byte
	for i := range inodes {
		must(t, os.WriteFile(filepath.Join(tree, "file"), noise(byte(i), small), 0o644))
		if out, err := exec.Command(makefs, "-T", "1500000000", "-s", "4m", image, tree).CombinedOutput(); err != nil {
			t.Fatalf("makefs: %v\n%s", err, out)
		}
		inodes[i] = ufstest.OpenImage(t, image).Lookup("file").Raw
		h.Dump(image, 0).Cold()
		h.Dump(image, 0).Warm(small)
	}
	if !bytes.Equal(inodes[0], inodes[1]) {
		t.Error("the two builds differ in their inodes, so they prove nothing")
	}
}

func TestRule5AnotherVolumeUnderTheName(t *testing.T) {
	first, h := ordinary(t, mkfs.Options{ID: [2]uint32{1, 1}})
	second, _ := ordinary(t, mkfs.Options{ID: [2]uint32{1, 2}})
	second.At("dir/a").Overwrite(noise(3, small), 0)
	second.Sync()
	h.Dump(first.Path, 0)
	h.Dump(second.Path, 0).Says("the name now belongs to another volume").Cold()
}

func clone(t *testing.T, v *mkfs.FS, o mkfs.Options) *mkfs.FS {
	twin, err := mkfs.Open(dumptest.Copy(t, v.Path, filepath.Join(t.TempDir(), "clone.img")), o)
	must(t, err)
	t.Cleanup(func() { must(t, twin.Close()) })
	return twin
}

func TestRule5TwoClonesInTurn(t *testing.T) {
	// The second kind lived under a kernel that keeps nanoseconds, and now under one that does not.
	for _, o := range []mkfs.Options{{}, {WholeSeconds: true}} {
		v, h := ordinary(t, mkfs.Options{})
		clones := []*mkfs.FS{clone(t, v, o), clone(t, v, o)}
		clones[1].Advance(7)
		for night := range byte(2) {
			for i, c := range clones {
				c.At("dir/a").WriteAt(noise(10+2*night+byte(i), small), 0)
				settle(c)
				if r := h.Dump(c.Path, 0); i == 1 {
					r.Warm(bystanders)
				}
			}
		}
	}
}

func TestRule6ARollback(t *testing.T) {
	// Each case has only one sign of the rollback, and a changed file that nothing else would reveal.
	for sign, change := range map[string]func(original, rolledBack *mkfs.FS){
		"last write": func(original, _ *mkfs.FS) { original.Advance(24 * time.Hour) },
		"newest ctime": func(original, rolledBack *mkfs.FS) {
			file := original.WriteFile("dir/new", nil)
			original.Advance(time.Minute)
			file.Append([]byte("the last change"))
			rolledBack.At("dir").Edit(func(a *ufs.Attr) { a.Ctime = original.At("dir").Stat().Ctime })
			rolledBack.Advance(24 * time.Hour)
		},
		"changed in another way": func(original, rolledBack *mkfs.FS) {
			original.At("dir/b").Append([]byte("one way"))
			rolledBack.Advance(24 * time.Hour)
			rolledBack.WriteFile("another way", nil)
		},
	} {
		t.Run(sign, func(t *testing.T) {
			v, h := ordinary(t, mkfs.Options{})
			old := clone(t, v, mkfs.Options{})
			v.At("dir/a").Overwrite(noise(3, small), 0)
			change(v, old)
			settle(v)
			settle(old)
			h.Dump(v.Path, 0)
			h.Dump(old.Path, 0).Says("rolled back").Cold()
			h.Dump(old.Path, 0).Quiet().Warm(bystanders)
		})
	}
}

func TestRule6SignsOfACrash(t *testing.T) {
	for says, flag := range map[string]func(*mkfs.FS) *bool{
		"clean flag has changed": func(v *mkfs.FS) *bool { return &v.Unclean },
		"needs fsck":             func(v *mkfs.FS) *bool { return &v.NeedsFsck },
	} {
		t.Run(says, func(t *testing.T) {
			v, h := ordinary(t, mkfs.Options{})
			h.Dump(v.Path, 0)
			for i, set := range []bool{true, false} {
				*flag(v) = set
				v.At("dir/a").Overwrite(noise(byte(3+i), small), 0)
				settle(v)
				h.Dump(v.Path, 0).Says(says).Cold()
			}
		})
	}
}

// swapNames changes a directory in a way that neither its inode nor any link count shows.
func swapNames(v *mkfs.FS) {
	a, b := v.At("dir/a").Ino, v.At("dir/b").Ino
	v.SetEntry("dir/a", b, ufs.TypeFile)
	v.SetEntry("dir/b", a, ufs.TypeFile)
}

func TestRule6ALiveVolumeThatWasMountedAnew(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	v.Unclean, v.LastMount = true, v.Now
	settle(v)
	h.Dump(v.Path, 0)
	swapNames(v)
	v.LastMount = v.Now
	settle(v)
	h.Dump(v.Path, 0).Says("mounted anew").Warm(bystanders)
}

func TestRule6DirectoriesThatFsckRewrote(t *testing.T) {
	for name, steps := range map[string][2]func(*mkfs.FS){
		"a dangling entry": {
			func(v *mkfs.FS) { v.At("dir/b").Clear() },
			func(v *mkfs.FS) { v.SetEntry("dir/b", 0, 0) },
		},
		"a cleared file": {
			func(*mkfs.FS) {},
			func(v *mkfs.FS) { v.At("dir/b").Clear(); v.SetEntry("dir/b", 0, 0) },
		},
		"a wrong type": {
			func(v *mkfs.FS) { v.SetEntry("dir/b", v.At("dir/b").Ino, ufs.TypeFIFO) },
			func(v *mkfs.FS) { v.SetEntry("dir/b", v.At("dir/b").Ino, ufs.TypeFile) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			onImageAndDevice(t, func(_ *testing.T, v *mkfs.FS, h *dumptest.Host, source string) {
				steps[0](v)
				v.Sync()
				h.Dump(source, 0)
				steps[1](v)
				v.Sync()
				h.Dump(source, 0).Says("disagree with the link counts").Warm(bystanders)
				h.Dump(source, 0).Quiet().Warm(bystanders)
			})
		})
	}
}

func TestRule6TheRootIsNotTakenOnItsInode(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	file := v.WriteFile("file", noise(3, small))
	settle(v)
	h.Dump(v.Path, 0)
	v.SetEntry("file", 0, 0)
	v.SetEntry("elif", file.Ino, ufs.TypeFile)
	settle(v)
	h.Dump(v.Path, 0).Warm(bystanders)
}

func TestRule6AJournalWithoutANameIsNoDisagreement(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	v.WriteFile("log", noise(3, small)).Chflags(ufs.FlagLog)
	v.SetEntry("log", 0, 0)
	settle(v)
	h.Dump(v.Path, 0).Quiet()
	h.Dump(v.Path, 0).Quiet().Warm(bystanders)
}

func TestRule8ACacheOnTheVolumeIsNotUsed(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	point, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	table := filepath.Join(t.TempDir(), "mtab")
	must(t, os.WriteFile(table, fmt.Appendf(nil, "%s %s ufs ro\n", locate.Name(v.Path, ""), locate.Name(point, "")), 0o600))
	t.Setenv("WARMDUMP_MTAB", table)
	h.Cache.Dir = filepath.Join(point, "var", "cache")
	h.Dump(v.Path, 0).Says("its directory is on the volume being read")
	if _, err := os.Stat(filepath.Join(point, "var")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the volume was written to: %v", err)
	}
}

func TestRefreshCuresWhatLeavesNoTrace(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{})
	h.Dump(v.Path, 0)
	v.At("dir/a").Overwrite(noise(3, small), 0)
	swapNames(v)
	settle(v)
	h.Refresh = true
	h.Dump(v.Path, 0).Says("a refresh was asked for").Cold()
	h.Refresh = false
	h.Dump(v.Path, 0).Quiet().Warm(bystanders + 2*small)
}

func TestRule3ALiveDirectoryIsReadByItsPresentInode(t *testing.T) {
	v, h := ordinary(t, mkfs.Options{Size: 64 << 20, Inodes: 10000})
	v.Mkdir("gone").WriteFile("inside", nil)
	runs, _ := v.At("gone").Map()
	h.Located = func(t *locate.Target) { t.Writable = true }
	h.Prepared = func() {
		v.Remove("gone/inside")
		v.Remove("gone")
		v.Sync()
		v.Patch(runs[0].Offset, noise(3, 512)) // The next file to get the block would do this.
		v.Sync()
	}
	// The directories must not fit in RAM, or pass III would not look again.
	h.Cache = tier.Options{RAM: tier.MinRAM}
	for i := range 9000 {
		v.Mkdir(fmt.Sprint(i))
	}
	settle(v)
	h.Try(v.Path, 0).Loses(0).Says("changed during the dump")
}
