package restore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// matches compares the restored tree with a listing, except for what this user cannot restore on this host.
// Unlike dumptest.Differences, it compares sockets too.
func (o *outcome) matches(want ufstest.Manifest) *outcome {
	o.t.Helper()
	var ignore []ufstest.Column
	if os.Geteuid() != 0 {
		openUp(o.dir)
		ignore = []ufstest.Column{ufstest.UID, ufstest.GID, ufstest.Mode}
		want = want.Without(func(r ufstest.Row) bool { return r.Type == "c" || r.Type == "b" })
	}
	got := ufstest.ReadTree(o.t, o.dir)
	want = slices.Clone(want)
	for _, m := range []ufstest.Manifest{want, got} {
		for i := range m {
			switch m[i].Type {
			case "l":
				m[i].Mode = ""
			case "d": // Not every file system counts subdirectories.
				m[i].Links = ""
			}
		}
	}
	if diff := want.Diff(got, ignore...); diff != "" {
		o.t.Error(diff)
	}
	return o
}

func TestEveryNightRestoresToItsManifest(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"tricky", "tricky1", "home"} {
		t.Run(name, func(t *testing.T) {
			if name == "home" && !testenv.Long() {
				t.Skip("needs WARMDUMP_LONG=1")
			}
			t.Parallel()
			series := ufstest.Nights(t, name)
			level0, fullDate := dumpImage(t, series.Image, 0, time.Time{})
			rising, lastDate := []string{level0}, fullDate
			for night := 0; night <= ufstest.LastNight; night++ {
				chains := map[string][]string{"rising": rising}
				if night > 0 {
					series.Advance()
					level1, _ := dumpImage(t, series.Image, 1, fullDate)
					var next string
					next, lastDate = dumpImage(t, series.Image, night, lastDate)
					rising = slices.Insert(rising, night/2, next)
					chains = map[string][]string{"rising": rising, "level1": {level1, level0}}
				}
				for kind, chain := range chains {
					t.Run(fmt.Sprint(night, kind), func(t *testing.T) { extract(t, chain...).succeeds().matches(series.Manifest()) })
				}
				verify(t, series.Image, rising...).succeeds(" 0 changed since the dump, 0 wrong")
			}
		})
	}
}

// throughPipe dumps an image into a FIFO, whose path it returns.
func throughPipe(t *testing.T, image string) string {
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(fifo, 0o600))
	plan, done := prepare(t, image, 0, time.Time{}), make(chan error, 1)
	go func() { done <- writeTo(t.Context(), fifo, plan) }()
	t.Cleanup(func() {
		if !t.Failed() {
			must(t, <-done)
		}
	})
	return fifo
}

func TestCorpusRestoresToItsListings(t *testing.T) {
	t.Parallel()
	for _, name := range ufstest.CorpusVolumes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listing := ufstest.CorpusListing(t, name)
			i := slices.IndexFunc(listing, func(r ufstest.Row) bool { return r.Path == "./sparse3" })
			image, huge := ufstest.Corpus(t, name), i >= 0
			if huge && name != "freebsd-ufs2-be-bigdir" && !testenv.Long() {
				emptyHugeFile(t, image)
				huge, listing[i].Size = false, "0"
			}
			o := extract(t, throughPipe(t, image)).succeeds().matches(listing)
			if huge {
				f, err := os.Open(o.path("sparse3"))
				must(t, err)
				defer f.Close()
				tail := make([]byte, 1+32768)
				if _, err := f.ReadAt(tail, 549890424832-1); string(tail) != "\x00"+strings.Repeat("x", 32768) {
					t.Errorf("the end of sparse3 is wrong: %v", err)
				}
			}
		})
	}
}

// emptyHugeFile truncates a corpus volume's sparse file of 512 GiB, whose headers take 1 GiB. The long tests keep it.
func emptyHugeFile(t *testing.T, image string) string {
	if testenv.Long() {
		return image
	}
	m := ufstest.OpenImage(t, image)
	f, err := os.OpenFile(image, os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	in := m.Lookup("sparse3")
	const atSize, atCheckHash = 16, 244
	clear(in.Raw[atSize : atSize+8])
	m.Super.Order.PutUint32(in.Raw[atCheckHash:], ufs.CheckHash(in.Raw, atCheckHash))
	_, err = f.WriteAt(in.Raw, m.Super.InodeOffset(in.Ino))
	must(t, err)
	return image
}

// No host can store as many attributes as this volume has, so the test reads them from the archive.
func TestCorpusAttributesAreInTheArchive(t *testing.T) {
	v, err := tape.OpenVolume(throughPipe(t, emptyHugeFile(t, ufstest.Corpus(t, "freebsd-ufs2-le-xattr"))))
	must(t, err)
	defer v.Close()
	r := tape.NewReader(t.Context(), []*tape.Volume{v}, func(err error) { t.Error(err) })
	defer r.Close()
	got := map[ufs.Ino][]tape.Attribute{}
	for f := r.Next(); f != nil; f = r.Next() {
		if r.Skip(); f.Attributes != nil {
			got[f.Ino] = f.Attributes
		}
	}
	want := map[ufs.Ino][]tape.Attribute{11: {{Name: "user.test", Value: []byte("testvalue")}}}
	for i := 1; i <= 2297; i++ {
		want[12] = append(want[12], tape.Attribute{Name: fmt.Sprint("user.attr", i), Value: fmt.Append(nil, "value", i)})
	}
	var lines []byte
	for i := range 4000 {
		lines = fmt.Appendf(lines, "%015x\n", i)
	}
	want[13] = []tape.Attribute{{Name: "user.big", Value: lines[:len(lines)-1]}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("wrong attributes: %d, %d and %d on %d inodes", len(got[11]), len(got[12]), len(got[13]), len(got))
	}
}

func TestArchiveOfLinuxDump(t *testing.T) {
	archive := ufstest.Corpus(t, "linux-ext-level0.dump")
	extract(t, archive).succeeds().matches(ufstest.CorpusListing(t, "linux-ext-level0"))
	verify(t, "", archive).succeeds("a stock dump has no checksum")
}
