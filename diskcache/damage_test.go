package diskcache

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// Each of the corruptions returns a damaged copy of a file, and may use an older copy. A nil result removes the file.
var corruptions = []func(r *rand.Rand, now, old []byte) []byte{
	func(r *rand.Rand, now, _ []byte) []byte { // This flips bits anywhere.
		for range 1 + r.IntN(8) {
			now[r.IntN(len(now))] ^= 1 << r.IntN(8)
		}
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { // This flips bits in the headers of pages.
		for range 1 + r.IntN(8) {
			now[r.IntN(len(now)/4096)*4096+r.IntN(80)] ^= 1 << r.IntN(8)
		}
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { // This zeroes pages.
		for range 1 + r.IntN(3) {
			clear(now[r.IntN(len(now)/4096)*4096:][:4096])
		}
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { // This swaps two pages, which may be whole records too.
		a, b := now[r.IntN(len(now)/4096)*4096:][:4096], now[r.IntN(len(now)/4096)*4096:][:4096]
		was := bytes.Clone(a)
		copy(a, b)
		copy(b, was)
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { return now[:r.IntN(len(now))] },
	func(_ *rand.Rand, _, old []byte) []byte { return old },
	func(*rand.Rand, []byte, []byte) []byte { return nil },
}

func TestDamageCostsOnlyMissesAndHeals(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	pieces := slices.Concat(files(1, 40, 1, 4096-recordHeader, Large), files(100, 600, 1, 200, Small))
	for i := 40; i < len(pieces); i += 2 {
		pieces[i].text = true
	}
	paths := []string{r.file("a", dataSuffix), r.file("a", indexSuffix)}
	r.run("a", pieces)
	old := [][]byte{read(paths[0]), read(paths[1])}
	for i := 0; i < len(pieces); i += 3 {
		pieces[i].version++
	}
	r.run("a", pieces)
	intact := [][]byte{read(paths[0]), read(paths[1])}
	for trial := range testenv.Scale(4*len(corruptions), 1000) {
		random := seeded(trial)
		for i, path := range paths {
			contents := bytes.Clone(intact[i])
			if i == trial%2 || random.IntN(8) == 0 {
				contents = corruptions[trial/2%len(corruptions)](random, contents, old[i])
			}
			if r.write(path, contents); contents == nil {
				r.check(os.Remove(path))
			}
		}
		if random.IntN(3) == 0 {
			must(r.open().Verify(VolumeID("a"), nil))
			r.wantIntact()
		}
		r.run("a", pieces)
		if lines := r.warnings(); len(lines) > 1 {
			t.Errorf("warnings %q", lines)
		}
		r.wantHits("a", pieces, size(pieces))
		r.wantWarnings()
		if r.wantIntact(); t.Failed() {
			t.Fatalf("in trial %d", trial)
		}
	}
}

func TestDamagedRecordIsNotServedAndIsRewritten(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 10, 1, KiB, Small))
	flip := func() { r.flipBit(sizeOf(r.file("a", dataSuffix)) - 1) }
	flip()
	if hits, counts := r.run("a", pieces); total(hits) != 9*KiB || counts.Damaged != 1 || counts.Stored != 1 {
		t.Errorf("hits %v, counters %+v", hits, counts)
	}
	r.wantWarnings("a record was damaged")
	r.wantHits("a", pieces, 10*KiB)
	flip()
	if verdict, err := r.open().Verify(VolumeID("a"), nil); err != nil || verdict.Records != 10 || verdict.Damaged != 1 {
		t.Errorf("%+v, %v", verdict, err)
	}
	r.wantHits("a", pieces, 9*KiB)
	r.wantWarnings()
}

func TestUnknownFormatIsSetAside(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 10, 1, KiB, Small))
	file := must(os.OpenFile(r.file("a", dataSuffix), os.O_RDWR, 0))
	defer file.Close()
	raw := must(identitySlot.read(file))
	raw[len(magic)-1]++
	r.check(identitySlot.write(file, raw))
	if list, err := r.open().List(); err != nil || !strings.Contains(list.Volumes[0].Problem, "unknown format") {
		t.Errorf("%+v, %v", list, err)
	}
	r.wantHits("a", pieces, 0)
	r.wantWarnings("unknown format")
	r.wantHits("a", pieces, size(pieces))
}

func TestFilesChangedUnderARunningDump(t *testing.T) {
	for name, corrupt := range map[string]func(path string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, headerSize+1) },
		"replaced": func(path string) error {
			return errors.Join(os.WriteFile(path+".other", noise(), 0o600), os.Rename(path+".other", path))
		},
	} {
		for _, suffix := range []string{dataSuffix, indexSuffix} {
			t.Run(name+suffix, func(t *testing.T) {
				r := newRig(t, 0)
				pieces := files(1, 2000, 1, 100, Small)
				r.run("a", pieces[:1500])
				v := r.volume()
				pass(t, v, pieces[1400:1600])
				r.check(corrupt(r.file("a", suffix)))
				pass(t, v, pieces)
				v.Close()
				if lines := r.warnings(); len(lines) > 1 || len(lines) == 0 && suffix == dataSuffix {
					t.Errorf("warnings %q", lines)
				}
				r.wantHealed("a", pieces)
			})
		}
	}
}

// FuzzRecord overwrites part of a record, which must then be refused or still right.
func FuzzRecord(f *testing.F) {
	f.Add([]byte("plain"), []byte{}, 0)
	f.Add([]byte("plain"), []byte("x"), recordHeader+1)
	f.Add(bytes.Repeat([]byte("ab"), 100), []byte{0xff, 0xff, 0xff, 0xff, 0x0f}, recordHeader)
	f.Fuzz(func(t *testing.T, data, corrupt []byte, at int) {
		if len(data) == 0 || len(data) > MaxItem {
			return
		}
		e := Entry{Key: Key{Object: 1, Part: 2}, Version: 3, Sum: xxh3.Hash(data), Length: uint32(len(data))}
		intact := appendRecord(make([]byte, 0, recordSpace(data)), &e, data)
		record := bytes.Clone(intact)
		copy(record[uint(at)%uint(len(record)):], corrupt)
		into := make([]byte, len(data)+1)
		ok := decodeRecord(into[:len(data)], record, e)
		if ok && !bytes.Equal(into[:len(data)], data) || !ok && bytes.Equal(record, intact) || into[len(data)] != 0 {
			t.Errorf("decoded %v: %q", ok, into)
		}
	})
}

func TestBufferHoldsTheLargestRecord(t *testing.T) {
	if need := recordSpace(make([]byte, MaxItem)); need > bufferSize {
		t.Errorf("%d bytes are needed", need)
	}
}
