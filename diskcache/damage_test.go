package diskcache

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// harms each return a damaged copy of a file, given an older one; nil removes it.
var corruptions = []func(r *rand.Rand, now, old []byte) []byte{
	func(r *rand.Rand, now, _ []byte) []byte { // flipped bits
		for range 1 + r.IntN(8) {
			now[r.IntN(len(now))] ^= 1 << r.IntN(8)
		}
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { // flipped bits where pages keep their structure
		for range 1 + r.IntN(8) {
			now[r.IntN(len(now)/4096)*4096+r.IntN(80)] ^= 1 << r.IntN(8)
		}
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { // zeroed pages
		for range 1 + r.IntN(3) {
			clear(now[r.IntN(len(now)/4096)*4096:][:4096])
		}
		return now
	},
	func(r *rand.Rand, now, _ []byte) []byte { // swapped pages, which are whole records too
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
	old := [][]byte{r.read(paths[0]), r.read(paths[1])}
	for i := 0; i < len(pieces); i += 3 {
		pieces[i].version++
	}
	r.run("a", pieces)
	sound := [][]byte{r.read(paths[0]), r.read(paths[1])}
	for trial := range testenv.Scale(4*len(corruptions), 1000) {
		random := seeded(trial)
		for i, path := range paths {
			contents := bytes.Clone(sound[i])
			if i == trial%2 || random.IntN(8) == 0 {
				contents = corruptions[trial/2%len(corruptions)](random, contents, old[i])
			}
			if r.write(path, contents); contents == nil {
				r.check(os.Remove(path))
			}
		}
		if random.IntN(3) == 0 {
			_, err := r.open().Verify(VolumeID("a"), nil)
			r.check(err)
			r.wantSound()
		}
		r.run("a", pieces)
		if lines := r.warnings(); len(lines) > 1 {
			t.Errorf("warnings %q", lines)
		}
		r.wantHits("a", pieces, size(pieces))
		r.wantWarnings(0)
		if r.wantSound(); t.Failed() {
			t.Fatalf("in trial %d", trial)
		}
	}
}

func TestDamagedRecordIsNotServedAndIsRewritten(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 10, 1, KiB, Small)
	r.run("a", pieces)
	flip := func() {
		raw := r.read(r.file("a", dataSuffix))
		raw[len(raw)-1] ^= 1
		r.write(r.file("a", dataSuffix), raw)
	}
	flip()
	if hits, counts := r.run("a", pieces); total(hits) != 9*KiB || counts.Damaged != 1 || counts.Stored != 1 {
		t.Errorf("hits %v, counters %+v", hits, counts)
	}
	r.wantWarnings(1)
	r.wantHits("a", pieces, 10*KiB)
	flip()
	if verdict, err := r.open().Verify(VolumeID("a"), nil); err != nil || verdict.Records != 10 || verdict.Damaged != 1 {
		t.Errorf("%+v, %v", verdict, err)
	}
	r.wantHits("a", pieces, 9*KiB)
	r.wantWarnings(0)
}

func TestUnknownFormatIsSetAside(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 10, 1, KiB, Small)
	r.run("a", pieces)
	file, err := os.OpenFile(r.file("a", dataSuffix), os.O_RDWR, 0)
	r.check(err)
	defer file.Close()
	raw, err := identitySlot.read(file)
	r.check(err)
	raw[len(magic)-1]++
	r.check(identitySlot.write(file, raw))
	if list, err := r.open().List(); err != nil || !strings.Contains(list.Volumes[0].Problem, "unknown format") {
		t.Errorf("%+v, %v", list, err)
	}
	r.wantHits("a", pieces, 0)
	r.wantWarnings(1)
	r.wantHits("a", pieces, size(pieces))
}

func TestFilesChangedUnderARunningDump(t *testing.T) {
	for name, corrupt := range map[string]func(path string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, headerSize+1) },
		"replaced": func(path string) error {
			if err := os.WriteFile(path+".other", noise(), 0o600); err != nil {
				return err
			}
			return os.Rename(path+".other", path)
		},
	} {
		for _, suffix := range []string{dataSuffix, indexSuffix} {
			t.Run(name+suffix, func(t *testing.T) {
				r := newRig(t, 0)
				pieces := files(1, 2000, 1, 100, Small)
				r.run("a", pieces[:1500])
				v := r.open().Volume("a")
				pass(t, v, pieces[1400:1600])
				r.check(corrupt(r.file("a", suffix)))
				pass(t, v, pieces)
				v.Close()
				if lines := r.warnings(); len(lines) > 1 || len(lines) == 0 && suffix == dataSuffix {
					t.Errorf("warnings %q", lines)
				}
				r.run("a", pieces)
				r.wantHits("a", pieces, size(pieces))
			})
		}
	}
}
