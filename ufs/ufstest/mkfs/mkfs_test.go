package mkfs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func formats() map[string]Options {
	all := map[string]Options{
		"old":     {Old: true, BlockSize: 8192},
		"old-big": {Old: true, BlockSize: 4096, Order: binary.BigEndian},
		"darwin":  {Darwin: true, BlockSize: 4096, FragSize: 1024, Order: binary.BigEndian},
	}
	for block := ufs.MinBlockSize; block <= ufs.MaxBlockSize; block *= 2 {
		for frag := block / 8; frag <= block; frag *= 2 {
			for version := 1; version <= 2; version++ {
				o := Options{Version: version, BlockSize: block, FragSize: frag, Size: 32 << 20, CheckHashes: len(all)%3 == 0, Generations: true}
				if len(all)%5 < 2 {
					o.Order = binary.BigEndian
				}
				all[fmt.Sprintf("ufs%d-%d-%d", version, block, frag)] = o
			}
		}
	}
	return all
}

func randomBytes(r *rand.Rand, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(r.Uint32()), byte(r.Uint32())}).Read(data)
	return data
}

func TestFilesFollowAModel(t *testing.T) {
	for name, o := range formats() {
		t.Run(name, func(t *testing.T) {
			fs := New(t, o)
			emptyFree := fs.Free()
			r, model := rand.New(rand.NewPCG(1, 2)), map[string][]byte{}
			dirs := []string{"a/", "a/b/", "c/"}
			for _, dir := range dirs {
				fs.MkdirAll(dir)
			}
			path := func() string { return dirs[r.IntN(3)] + strings.Repeat("n", 1+r.IntN(4)*80) }
			size := func() int { return r.IntN([]int{700, 2 * o.BlockSize, 14 * o.BlockSize}[r.IntN(3)]) }
			for range testenv.Scale(80, 3000) {
				p := path()
				old, exists := model[p]
				resized := func(n int) []byte { return append(old, make([]byte, max(n-len(old), 0))...)[:n:n] }
				switch op := r.IntN(6); {
				case !exists || op == 0:
					model[p] = slices.Clip(randomBytes(r, size()))
					fs.WriteFile(p, model[p])
				case op <= 2:
					data, at := randomBytes(r, 1+size()/4), size()
					model[p] = resized(max(len(old), at+len(data)))
					copy(model[p][at:], data)
					fs.At(p).WriteAt(data, int64(at))
				case op == 3:
					model[p] = resized(size())
					fs.At(p).Truncate(int64(len(model[p])))
				case op == 4:
					to := path()
					delete(model, p)
					model[to] = old
					fs.Rename(p, to)
				default:
					delete(model, p)
					fs.Remove(p)
				}
			}
			fs.Sync()
			image := ufstest.OpenImage(t, fs.Path)
			image.Walk(func(path string, in *ufs.Inode) {
				if want, ok := model[strings.TrimPrefix(path, "./")]; in.Mode.Type() == ufs.TypeFile && (!ok || !bytes.Equal(image.Contents(in), want)) {
					t.Errorf("%s is not as in the model", path)
				}
				delete(model, strings.TrimPrefix(path, "./"))
			})
			if len(model) > 0 {
				t.Errorf("%d files are missing", len(model))
			}
			checkConsistency(t, fs, emptyFree)
		})
	}
}

func TestHolesThroughEveryLevel(t *testing.T) {
	for name, o := range formats() {
		t.Run(name, func(t *testing.T) {
			fs := New(t, o)
			emptyFree := fs.Free()
			file, edge := fs.WriteFile("sparse", nil), directBlocks*fs.Super.BytesMapped(0)
			var edges []int64
			for level := 1; level <= 3; level++ {
				file.WriteAt([]byte{'<', byte(level)}, edge-1)
				edges, edge = append(edges, edge), edge+fs.Super.BytesMapped(level)
			}
			file.WriteAt([]byte{'$'}, edge-1)
			fs.Sync()
			image := ufstest.OpenImage(t, fs.Path)
			runs, _ := image.Map(image.Lookup("sparse"))
			found := map[int64]byte{}
			for _, run := range runs {
				data := image.Read(run.Extent)
				for _, at := range append(edges, edge-1) {
					if at >= run.Logical && at < run.Logical+run.Length {
						found[at] = data[at-run.Logical]
					}
				}
			}
			if found[edges[0]] != 1 || found[edges[1]] != 2 || found[edges[2]] != 3 || found[edge-1] != '$' {
				t.Errorf("found %v", found)
			}
			for _, size := range []int64{edge, edges[2] + 1, edges[1], edges[0] - 1, 0} {
				file.Truncate(size)
				fs.Sync()
				checkConsistency(t, fs, emptyFree)
			}
		})
	}
}

func TestNames(t *testing.T) {
	fs := New(t, Options{CheckHashes: true})
	emptyFree := fs.Free()
	fs.MkdirAll("a/b/c").WriteFile("f", []byte("text")).Chmod(0o4711).Chown(4000000000, 70000)
	fs.Link("a/b/c/f", "link")
	fs.Link("link", "a/doomed")
	fs.Symlink(strings.Repeat("s", 119), "short")
	fs.Symlink(strings.Repeat("l", 120), "long")
	fs.Mknod("dev", ufs.TypeChar|0o600, 200<<8|255)
	fs.Mknod("a/dev", ufs.TypeBlock|0o600, 1)
	fs.Symlink("x", "a/symlink")
	fs.WriteFile("a/attrs", nil).SetAttrs(ufs.ExtAttr{Namespace: 1, Name: "big", Value: make([]byte, 40000)})
	fs.Whiteout("gone")
	fs.Rename("a/b", "b")
	fs.Remove("a")
	fs.Sync()
	want := ufstest.ParseManifest(t, strings.ReplaceAll(`header
. d 0755 0 0 3 - 1780304400 -
./b d 0755 0 0 3 - 1780304400 -
./b/c d 0755 0 0 2 - 1780304400 -
./b/c/f f 4711 4000000000 70000 2 4 1780304400 982d9e3eb996f559e633f4d194def3761d909f5a3b647d1a851fead67c32c9d1
./dev c 0600 0 0 1 0 1780304400 200,255
./link f 4711 4000000000 70000 2 4 1780304400 982d9e3eb996f559e633f4d194def3761d909f5a3b647d1a851fead67c32c9d1
./long l 0755 0 0 1 120 1780304400 `+strings.Repeat("l", 120)+`
./short l 0755 0 0 1 119 1780304400 `+strings.Repeat("s", 119), " ", "\t"))
	if diff := want.Diff(ufstest.ReadImage(t, fs.Path)); diff != "" {
		t.Error(diff)
	}
	if !slices.Contains(fs.Names(), "gone") {
		t.Error("the whiteout is missing")
	}
	checkConsistency(t, fs, emptyFree)
}

func TestWhatIsFreedIsUsedAgain(t *testing.T) {
	fs := New(t, Options{Generations: true})
	old := fs.WriteFile("old", make([]byte, 50000))
	oldAttr := old.Stat()
	oldRuns, _ := old.Map()
	fs.WriteFile("other", make([]byte, 50000))
	fs.Remove("old")
	fresh := fs.WriteFile("new", make([]byte, 50000))
	if runs, _ := fresh.Map(); fresh.Ino != old.Ino || !slices.Equal(runs, oldRuns) || fresh.Stat().Gen == oldAttr.Gen {
		t.Errorf("%+v at %v took the place of %+v at %v", fresh.Stat(), runs, oldAttr, oldRuns)
	}
}

func TestRawChangesLeaveInodesUnchanged(t *testing.T) {
	fs := New(t, Options{})
	file, lost := fs.WriteFile("f", []byte("before")), fs.WriteFile("lost", nil)
	root, before := fs.Stat(), file.Stat()
	file.Overwrite([]byte("after!"), 0)
	lost.Clear()
	fs.SetEntry("lost", 0, 0)
	fs.Sync()
	image := ufstest.OpenImage(t, fs.Path)
	if in := image.Lookup("f"); in.Attr != before || string(image.Contents(in)) != "after!" || fs.Stat() != root || len(image.Manifest()) != 2 {
		t.Errorf("got %+v with %q", in.Attr, image.Contents(in))
	}
}

func TestOpenContinuesAnImage(t *testing.T) {
	first := New(t, Options{CheckHashes: true})
	emptyFree := first.Free()
	first.Mkdir("d").WriteFile("f", []byte("one"))
	first.Unclean, first.NeedsFsck, first.LastWrite = true, true, time.Unix(1800000000, 0)
	first.Sync()
	fs, err := Open(first.Path, Options{WholeSeconds: true})
	testenv.Must(t, err)
	if got := fs.At("d/f").Append([]byte("two")).Stat(); got.Size != 6 || got.Ctime != (ufs.Time{Sec: 1800000001}) {
		t.Errorf("got %+v", got)
	}
	testenv.Must(t, fs.Close())
	if super := ufstest.OpenImage(t, fs.Path).Super; super.Clean || !super.NeedsCheck {
		t.Error("the volume's state was lost")
	}
	checkConsistency(t, fs, emptyFree)
}

func TestFailuresAreErrors(t *testing.T) {
	path := t.TempDir() + "/volume.img"
	if _, err := Create(path, Options{Size: 100000}); err == nil {
		t.Error("made a volume too small for its groups")
	}
	for want, changes := range map[string]func(*FS){
		"is full":        func(fs *FS) { fs.WriteFile("f", make([]byte, 2<<20)) },
		"does not exist": func(fs *FS) { fs.Remove("f") },
		"exists":         func(fs *FS) { fs.Mkdir("d"); fs.Mkdir("d") },
		"into itself":    func(fs *FS) { fs.MkdirAll("d/e"); fs.Rename("d", "d/e/f") },
	} {
		fs, err := Create(path, Options{Size: 2 << 20})
		testenv.Must(t, err)
		if err := Try(func() { changes(fs) }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_ = fs.Close()
	}
}

func TestSleuthKitReadsIt(t *testing.T) {
	if !testenv.Long() {
		t.Skip("needs WARMDUMP_LONG=1 and The Sleuth Kit")
	}
	fls, icat := testenv.Tool(t, "fls"), testenv.Tool(t, "icat")
	for _, o := range []Options{{}, {Version: 1, BlockSize: 8192}, {Order: binary.BigEndian, BlockSize: 4096}} {
		fs := New(t, o)
		data := randomBytes(rand.New(rand.NewPCG(1, 2)), 3<<20+5)
		file := fs.MkdirAll("a/b").WriteFile("file", data)
		fs.Sync()
		listing, err := exec.Command(fls, "-rpu", fs.Path).Output()
		if want := fmt.Sprintf("r/r %d:\ta/b/file\n", file.Ino); err != nil || !strings.Contains(string(listing), want) {
			t.Errorf("%+v: fls: %v\n%s", o, err, listing)
		}
		if got, err := exec.Command(icat, fs.Path, fmt.Sprint(file.Ino)).Output(); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%+v: icat: %v, %d bytes", o, err, len(got))
		}
	}
}

func TestLargeShapes(t *testing.T) {
	entries, depth := testenv.Scale(3000, 1000000), testenv.Scale(300, 10000)
	size := int64(testenv.Scale(64, 5<<10)) << 30
	fs := New(t, Options{Size: size, BlockSize: 65536, FragSize: 65536, Inodes: 10000000})
	wide, deep := fs.Mkdir("wide"), fs.Node
	for i := range entries {
		wide.WriteFile(fmt.Sprint(i), nil)
	}
	for range depth {
		deep = deep.Mkdir("d")
	}
	fs.Group = fs.Super.Groups - 1
	runs, _ := deep.WriteFile("far", []byte("far")).Map()
	fs.Sync()
	image := ufstest.OpenImage(t, fs.Path)
	if got := len(image.Entries(image.Lookup("wide"))); got != entries+2 {
		t.Errorf("got %d entries", got)
	}
	if got := image.Contents(image.Lookup(strings.Repeat("d/", depth) + "far")); string(got) != "far" || runs[0].Offset < size*9/10 {
		t.Errorf("got %q at %d", got, runs[0].Offset)
	}
}

func TestSameCallsGiveSameBytes(t *testing.T) {
	build := func() []byte {
		fs := New(t, Options{Size: 2 << 20, Generations: true, CheckHashes: true})
		for i := range 20 {
			fs.MkdirAll(fmt.Sprint(i%5)).WriteFile(fmt.Sprint(i), []byte("data"))
		}
		fs.Remove("3")
		fs.Sync()
		return testenv.ReadFile(t, fs.Path)
	}
	if first, second := build(), build(); !bytes.Equal(first, second) {
		t.Error("two builds differ")
	}
}
