package ufstest

import (
	"io"
	"os"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestCorpusMatchesItsListings(t *testing.T) {
	for _, name := range CorpusVolumes {
		t.Run(name, func(t *testing.T) {
			if diff := CorpusListing(t, name).Diff(ReadImage(t, Corpus(t, name))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestPartitionsMatchTheirListings(t *testing.T) {
	const name = "freebsd-ufs1-mbr-disklabel"
	disk, err := os.Open(Corpus(t, name))
	testenv.Must(t, err)
	defer disk.Close()
	for suffix, sectors := range map[string][2]int64{"": {17, 4096}, ".e": {6163, 4096}, ".f": {10259, 6061}} {
		part := io.NewSectionReader(disk, sectors[0]*512, sectors[1]*512)
		image := NewImage(t, part, part.Size())
		if diff := CorpusListing(t, name+suffix).Diff(image.Manifest()); diff != "" {
			t.Errorf("%s%s: %s", name, suffix, diff)
		}
		if !image.Super.SoftUpdates {
			t.Errorf("%s%s: soft updates, set in the old flags, went unseen", name, suffix)
		}
	}
}

func TestNightsMatchTheirManifests(t *testing.T) {
	names := []string{"tricky", "tricky1"}
	if testenv.Long() {
		names = append(names, "home")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			s := Nights(t, name)
			for {
				if diff := s.Manifest().Diff(ReadImage(t, s.Image)); diff != "" {
					t.Fatalf("night %d: %s", s.Night, diff)
				}
				if s.Night == LastNight {
					return
				}
				s.Advance()
			}
		})
	}
}

func TestDeltaOutOfOrderIsRefused(t *testing.T) {
	s := Nights(t, "tricky1")
	s.Night++
	if err := s.Next(); err == nil {
		t.Error("night 2 was applied to night 0")
	}
}
