package workload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

var update = flag.Bool("update", false, "regenerate testdata/sample.img.zst")

func within(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	t.Logf("%s: %.3f", what, got)
	if got < least || got > most {
		t.Errorf("%s: %.3f is not within %g to %g", what, got, least, most)
	}
}

// filesOf returns the regular files, by inode number.
func filesOf(image *ufstest.Image) (files []*ufs.Inode, bytes float64) {
	image.Walk(func(_ string, in *ufs.Inode) {
		if in.Mode.Type() == ufs.TypeFile {
			files, bytes = append(files, in), bytes+float64(in.Size)
		}
	})
	slices.SortFunc(files, func(a, b *ufs.Inode) int { return cmp.Compare(a.Ino, b.Ino) })
	return files, bytes
}

func TestAgedIsFullAndScattered(t *testing.T) {
	path, scale := filepath.Join(t.TempDir(), "aged.img"), float64(testenv.Scale(5, 100))/100
	v, err := Aged(path, scale)
	testenv.Must(t, err)
	defer v.Close()
	image := ufstest.OpenImage(t, path)
	files, size := filesOf(image)
	var backward, multiBlock, split float64
	var previous int64
	for _, in := range files {
		runs, _ := image.Map(in)
		if len(runs) == 0 {
			continue
		}
		if runs[0].Offset < previous {
			backward++
		}
		previous = runs[0].Offset
		if in.Size > image.Super.BytesMapped(0) {
			multiBlock++
			split += float64(min(len(runs)-1, 1))
		}
	}
	within(t, "fullness", v.fullness(), 0.72, 0.75)
	within(t, "files", float64(len(files))/scale, 9000, 15000)
	within(t, "MB", size/1e6/scale, 480, 560)
	within(t, "files that start before the last", backward/float64(len(files)), 0.35, 0.55)
	within(t, "files of several blocks that are split", split/multiBlock, 0.8, 0.98)

	for range 3 {
		since := v.fs.Now.Unix()
		testenv.Must(t, v.Night())
		files, _ := filesOf(image)
		changed := slices.DeleteFunc(files, func(in *ufs.Inode) bool { return in.Ctime.Sec < since })
		within(t, "changed files", float64(len(changed))/scale, 100, 200)
	}
}

func TestBigAndSmall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "volume.img")
	testenv.Must(t, Big(path, 0.02))
	if files, size := filesOf(ufstest.OpenImage(t, path)); len(files) != 6 || size != 12e6 {
		t.Errorf("Big: %d files, %g bytes", len(files), size)
	}
	testenv.Must(t, Small(path, 0.02))
	if files, size := filesOf(ufstest.OpenImage(t, path)); len(files) != 2000 || size != 2000*4096 {
		t.Errorf("Small: %d files, %g bytes", len(files), size)
	}
}

func TestHalfOfTheContentCompresses(t *testing.T) {
	within(t, "packed share", float64(len(s2.Encode(nil, newContent(1).next(mib))))/mib, 0.6, 0.8)
}

func TestChurnRepeatsAndShowsInCtime(t *testing.T) {
	formats := []mkfs.Options{
		{CheckHashes: true},
		{Version: 1, BlockSize: 4096, WholeSeconds: true},
		{BlockSize: 65536, Order: binary.BigEndian},
		{Old: true, BlockSize: 8192},
		{Darwin: true, BlockSize: 4096, FragSize: 1024},
	}
	for seed := range testenv.Scale(len(formats), 100) {
		o := formats[seed%len(formats)]
		o.Size = 8 * mib
		fs, twin := mkfs.New(t, o), mkfs.New(t, o)
		r, twinR := rand.New(rand.NewPCG(uint64(seed), 0)), rand.New(rand.NewPCG(uint64(seed), 0))
		image, last := ufstest.OpenImage(t, fs.Path), map[ufs.Ino][]byte{}
		for night := range testenv.Scale(3, 20) {
			since := fs.Now.Unix()
			Churn(fs, r)
			Churn(twin, twinR)
			now := map[ufs.Ino][]byte{}
			image.Walk(func(path string, in *ufs.Inode) {
				now[in.Ino] = append(image.Contents(in), image.AttrArea(in)...)
				if in.Ctime.Sec <= since && !bytes.Equal(now[in.Ino], last[in.Ino]) {
					t.Fatalf("seed %d, night %d: %q changed under an old ctime", seed, night, path)
				}
			})
			last = now
		}
		if !bytes.Equal(testenv.ReadFile(t, fs.Path), testenv.ReadFile(t, twin.Path)) {
			t.Errorf("seed %d gave two different images", seed)
		}
	}
}

func TestSampleIsUpToDate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sample.img")
	testenv.Must(t, Sample(path))
	if *update {
		packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(testenv.Checkout()+"/testdata/sample.img.zst", packer.EncodeAll(testenv.ReadFile(t, path), nil), 0o644))
	}
	if diff := ufstest.ReadImage(t, path).Diff(ufstest.ReadImage(t, ufstest.Sample(t))); diff != "" {
		t.Errorf("run go generate:\n%s", diff)
	}
}
