package main

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestARecordedWeekReplaysAndRewinds(t *testing.T) {
	u := &trial{lab: &lab{dir: t.TempDir()}, ctx: t.Context(), volume: "aged", dir: t.TempDir()}
	defer func() { testenv.Must(t, u.err) }()
	u.check(os.Mkdir(u.lab.path("volumes"), 0o755))
	nights := [][]byte{make([]byte, 100*patchBlock+512)}
	u.check(os.WriteFile(u.path("living"), nights[0], 0o644))
	u.recordWeek(u.file(".img"), u.path("living"), func() error {
		next := slices.Clone(nights[len(nights)-1])
		for _, at := range []int{0, 13 * patchBlock * len(nights), len(next) - 1} {
			next[at]++
		}
		nights = append(nights, next)
		return os.WriteFile(u.path("living"), next, 0o644)
	})

	wantNight := func(night int) {
		t.Helper()
		if !bytes.Equal(testenv.ReadFile(t, u.file(".img")), nights[night]) {
			t.Fatalf("the image is not that of night %d", night)
		}
	}
	for _, last := range []int{3, ufstest.LastNight} {
		wantNight(0)
		for night := 1; night <= last; night++ {
			u.toNight(night)
			wantNight(night)
		}
		u.rewind()
	}
	wantNight(0)
}
