package stress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const page = 4096

// rewrite replaces a file's contents by what edit returns, or removes the file if that is nil.
func rewrite(t *testing.T, path string, edit func([]byte) []byte) {
	t.Helper()
	if data := edit(testenv.ReadFile(t, path)); data == nil {
		must(t, os.Remove(path))
	} else {
		must(t, os.WriteFile(path, data, 0o600))
	}
}

func swap(a, b []byte) {
	kept := slices.Clone(a)
	copy(a, b)
	copy(b, kept)
}

// All trials use one cache, so each starts from the state that the previous one repaired.
func TestDamage(t *testing.T) {
	s, r := newSite(t), seeded(1)
	fs := mixedVolume(t, 1, 4)
	for i := range 1500 { // These give the index many pages.
		fs.MkdirAll("tiny").WriteFile(fmt.Sprint(i), noise(r, 20))
	}
	twins := [2][]byte{noise(r, 5000), noise(r, 5000)}
	fs.WriteFile("twin0", twins[0])
	fs.WriteFile("twin1", twins[1])
	settle(fs)
	v := s.reference(fs.Path)
	s.dumpAndCompare(v)

	// Half of the places are near the start, where the headers are.
	place := func(data []byte) int { return r.IntN(min(len(data), []int{6 * page, len(data)}[r.IntN(2)])) }
	somePage := func(data []byte) []byte {
		from := place(data) / page * page
		return data[from:min(from+page, len(data))]
	}
	type harm struct {
		name, suffix string
		edit         func([]byte) []byte
	}
	harms := []harm{{"swapped records", ".cache", func(data []byte) []byte {
		header := 40 * r.IntN(2) // The records' 40-byte headers are swapped too, or left in place.
		a, b := bytes.LastIndex(data, twins[0]), bytes.LastIndex(data, twins[1])
		if a < 0 || b < 0 {
			t.Fatal("the twins are not in the cache file")
		}
		swap(data[a-header:a+len(twins[0])], data[b-header:b+len(twins[1])])
		return data
	}}}
	for _, suffix := range []string{".cache", ".index"} {
		harms = append(harms,
			harm{"flipped bits", suffix, func(data []byte) []byte {
				for range 1 << r.IntN(8) {
					data[place(data)] ^= 1 << r.IntN(8)
				}
				return data
			}},
			harm{"a zeroed page", suffix, func(data []byte) []byte { clear(somePage(data)); return data }},
			harm{"swapped pages", suffix, func(data []byte) []byte { swap(somePage(data), somePage(data)); return data }},
			harm{"a cut", suffix, func(data []byte) []byte { return data[:place(data)] }},
			harm{"removal", suffix, func([]byte) []byte { return nil }},
		)
	}

	trials, withMisses := testenv.Scale(2*len(harms), 1000), 0
	for n := range trials {
		h := harms[n%len(harms)]
		when := fmt.Sprintf("trial %d, %s in %s", n, h.name, h.suffix)
		rewrite(t, s.cacheFile(h.suffix), h.edit)
		o := s.dumpAndCompare(v)
		if len(o.cacheLines()) > 1 {
			t.Errorf("%s: more than one line:\n%s", when, o.log)
		}
		if o.Misses > s.wantWarm(v, when).Misses {
			withMisses++
		}
	}
	t.Logf("%d of %d trials cost a miss", withMisses, trials)
	if withMisses < trials/4 {
		t.Error("the damage hits too little that is in use")
	}
}

func TestUnknownFormatIsSetAside(t *testing.T) {
	for suffix, edit := range map[string]func([]byte) []byte{
		".cache": func(data []byte) []byte {
			data = bytes.Replace(data, []byte("warmdump cache 1"), []byte("warmdump cache 9"), 1)
			binary.LittleEndian.PutUint64(data, xxh3.Hash(data[12:][:binary.LittleEndian.Uint32(data[8:])]))
			return data
		},
		".index": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("entries1"), []byte("entries9")) },
	} {
		t.Run(suffix, func(t *testing.T) {
			s := newSite(t)
			v := s.reference(mixedVolume(t, 1, 1).Path)
			s.dumpAndCompare(v)
			rewrite(t, s.cacheFile(suffix), edit)
			if o := s.dumpAndCompare(v); o.DiskHits > 0 || len(o.cacheLines()) != 1 {
				t.Errorf("want one line and no hits, got %d hits and:\n%s", o.DiskHits, o.log)
			}
			s.wantWarm(v, "afterwards")
		})
	}
}

func TestCacheDiskFullOrReadOnly(t *testing.T) {
	fill := func(t *testing.T, disk string) (undo func()) {
		filler := filepath.Join(disk, "filler")
		if err := os.WriteFile(filler, make([]byte, 64*mib), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatal("filling the disk:", err)
		}
		return func() { must(t, os.Remove(filler)) }
	}
	protect := func(t *testing.T, disk string) (undo func()) {
		must(t, unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		return func() { must(t, unix.Mount("", disk, "", unix.MS_REMOUNT, "")) }
	}
	image := mixedVolume(t, 1, 24).Path
	for _, c := range []struct {
		name         string
		warm, midway bool
		spoil        func(t *testing.T, disk string) (undo func())
	}{
		{name: "full", spoil: fill},
		{name: "full and warm", warm: true, spoil: fill},
		{name: "full midway", midway: true, spoil: fill},
		{name: "read-only", spoil: protect},
		{name: "read-only and warm", warm: true, spoil: protect},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t)
			disk, v := s.cacheOnSmallDisk(48*mib), s.reference(image)
			if c.warm {
				s.dumpAndCompare(v)
			}
			var undo func()
			if !c.midway {
				undo = c.spoil(t, disk)
			}
			d := s.startDump(image, "-C", "4")
			if d.advance(mib); c.midway {
				undo = c.spoil(t, disk)
			}
			o := d.finishAndCompare(v)
			// Midway, the cache may have reserved all the room that it needs.
			if lines := len(o.cacheLines()); lines > 1 || lines == 0 && !c.midway {
				t.Errorf("want one line about the cache:\n%s", o.log)
			}
			undo()
			s.dumpAndCompare(v)
			s.wantWarm(v, "with the disk mended")
		})
	}
}
