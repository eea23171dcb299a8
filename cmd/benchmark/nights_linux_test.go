package main

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest"
)

func TestARecordedWeekReplaysAndRewinds(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	u := &trial{lab: &lab{dir: t.TempDir()}, ctx: t.Context(), volume: "aged", dir: t.TempDir()}
	check(os.Mkdir(u.lab.path("volumes"), 0o755))
	nights := [][]byte{make([]byte, 100*patchBlock+512)}
	check(os.WriteFile(u.path("living"), nights[0], 0o644))
	advance := func() error {
		next := slices.Clone(nights[len(nights)-1])
		for _, at := range []int{0, 13 * patchBlock * len(nights), len(next) - 1} {
			next[at]++
		}
		nights = append(nights, next)
		return os.WriteFile(u.path("living"), next, 0o644)
	}
	check(u.do(func(u *trial) { u.recordWeek(u.file(".img"), u.path("living"), advance) }))

	wantNight := func(night int) {
		t.Helper()
		got, err := os.ReadFile(u.file(".img"))
		if check(err); !bytes.Equal(got, nights[night]) {
			t.Fatalf("the image is not that of night %d", night)
		}
	}
	for _, last := range []int{3, ufstest.LastNight} {
		wantNight(0)
		for night := 1; night <= last; night++ {
			check(u.toNight(night))
			wantNight(night)
		}
		check(u.rewind())
	}
	wantNight(0)
}
