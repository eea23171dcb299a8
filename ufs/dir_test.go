package ufs_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
)

var portable = ufs.DirFormat{Order: le, Block: 512}

// names lists a directory, with "!" for each fault.
func names(t testing.TB, f ufs.DirFormat, data []byte) (list []string) {
	for e, err := range f.Entries(data) {
		if err == nil {
			list = append(list, fmt.Sprintf("%s=%d", e.Name, e.Ino))
		} else if list = append(list, "!"); !errors.Is(err, ufs.ErrBadEntry) {
			t.Errorf("got %v", err)
		}
	}
	return list
}

func pack(f ufs.DirFormat, names ...string) []byte {
	var entries []ufs.DirEntry
	for i, name := range names {
		entries = append(entries, ufs.DirEntry{Ino: ufs.Ino(i + 1), Type: 8, Name: []byte(name)})
	}
	return f.Pack(slices.Values(entries), 0)
}

func TestDamagedDirectories(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(second []byte)
		want   string
	}{
		"none":            {func([]byte) {}, "a=1 b=2 c=3 z=1"},
		"empty slot":      {func(e []byte) { e[0] = 0 }, "a=1 c=3 z=1"},
		"no length":       {func(e []byte) { e[4] = 0 }, "a=1 ! z=1"},
		"odd length":      {func(e []byte) { e[4] = 13 }, "a=1 ! z=1"},
		"past its block":  {func(e []byte) { e[5] = 2 }, "a=1 ! z=1"},
		"overlong name":   {func(e []byte) { e[7] = 4 }, "a=1 ! z=1"},
		"empty name":      {func(e []byte) { e[7] = 0 }, "a=1 ! c=3 z=1"},
		"slash in a name": {func(e []byte) { e[8] = '/' }, "a=1 ! c=3 z=1"},
		"NUL in a name":   {func(e []byte) { e[8] = 0 }, "a=1 ! c=3 z=1"},
	} {
		data := append(pack(portable, "a", "b", "c"), pack(portable, "z")...)
		c.damage(data[12:])
		if got := strings.Join(names(t, portable, data), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		mended := portable.Portable(data)
		if got := strings.Join(names(t, portable, mended), " "); got != strings.ReplaceAll(c.want, "! ", "") ||
			len(mended) != len(data) || (&mended[0] == &data[0]) == strings.Contains(c.want, "!") {
			t.Errorf("%s: the portable form has %s in %d bytes", name, got, len(mended))
		}
	}
}

func TestOldDirectories(t *testing.T) {
	for order, data := range map[binary.ByteOrder]string{
		binary.LittleEndian: "\x07\x00\x00\x00\x00\x02\x02\x00ab\x00\x00",
		binary.BigEndian:    "\x00\x00\x00\x07\x02\x00\x00\x02ab\x00\x00",
	} {
		mended := ufs.DirFormat{Order: order, Old: true, Block: 512}.Portable([]byte(data))
		if got := names(t, ufs.DirFormat{Order: order, Block: 512}, mended); !slices.Equal(got, []string{"ab=7"}) || len(mended) != 512 {
			t.Errorf("%v: got %v in %d bytes", order, got, len(mended))
		}
	}
}

func TestDarwinDirectoryMayGrow(t *testing.T) {
	darwin, long := ufs.DirFormat{Order: le, Block: 1024}, strings.Repeat("n", 255)
	data := pack(darwin, long, long, long)
	if mended := darwin.Portable(data); len(data) != 1024 || len(mended) != 1536 || !slices.Equal(names(t, portable, mended), names(t, darwin, data)) {
		t.Errorf("%d bytes became %d", len(data), len(mended))
	}
}

func TestCorpusDarwinRootBecomesPortable(t *testing.T) {
	image := corpus(t, "darwin-ufs1-be")
	mended := image.Super.DirFormat().Portable(image.Contents(image.Inode(ufs.RootIno)))
	if got := names(t, ufs.DirFormat{Order: binary.BigEndian, Block: 512}, mended); !slices.Equal(got, []string{".=2", "..=2"}) || len(mended) != 1024 {
		t.Errorf("got %v in %d bytes", got, len(mended))
	}
}
