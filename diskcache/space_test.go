package diskcache

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"10G": 10e9, "10 GiB": 10 << 30, "1.5gb": 1.5e9, " 512MiB\n": 512 << 20, "4096": 4096,
		"": 0, "0": 0, "-1G": 0, "ten": 0, "10X": 0, "9EiB": 0,
	} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("ParseSize(%q) = %d, %v", text, got, err)
		}
	}
}

func TestLoopLargerThanTheBudget(t *testing.T) {
	t.Parallel()
	budget := int64(testenv.Scale(8*MiB, 128*MiB))
	r := watchedRig(t, budget)
	pieces := mixed(seeded(1), int(budget*41/10), testenv.Scale(64*KiB, 256*KiB))
	for i := range pieces {
		pieces[i].text = false
	}
	r.run("a", pieces)
	r.run("a", pieces)
	hits, counts := r.run("a", pieces)
	t.Logf("the third run hit %.1f%% of the budget", 100*float64(total(hits))/float64(budget))
	if total(hits) < budget*85/100 || counts.WrittenBytes > budget/100 || counts.Refused == 0 {
		t.Errorf("hits %v, counters %+v", hits, counts)
	}
	r.wantWarnings()
	r.wantIntact()
}

func TestSmallFilesDisplaceLargeOnes(t *testing.T) {
	t.Parallel()
	r := watchedRig(t, 8*MiB)
	var pieces []piece
	for i := range uint64(100) {
		pieces = slices.Concat(pieces, files(10*i, 1, 3, 64*KiB, Large), files(10*i+1, 8, 1, 4*KiB, Small), files(10*i+9, 1, 1, KiB, Metadata))
	}
	r.run("a", pieces)
	hits, counts := r.run("a", pieces)
	if hits[Metadata] != 100*KiB || hits[Small] != 3200*KiB || total(hits) < 7*MiB || counts.Evicted != 0 {
		t.Errorf("hits %v, counters %+v", hits, counts)
	}
	r.wantIntact()
}

func TestDeadVersionsGoBeforeLiveOnes(t *testing.T) {
	r := watchedRig(t, 8*MiB)
	pieces := files(1, 700, 1, 10*KiB, Large)
	r.run("a", pieces)
	for i := 0; i < len(pieces); i += 3 {
		pieces[i].version++
	}
	if _, counts := r.run("a", pieces); counts.Evicted != 0 || counts.Refused != 0 || counts.Obsolete != 234 {
		t.Errorf("counters %+v", counts)
	}
	r.wantHits("a", pieces, size(pieces))
}

func TestWhatIsLongUnusedMakesWay(t *testing.T) {
	t.Parallel()
	r := watchedRig(t, 8*MiB)
	used, idle, fresh := files(1, 20, 1, 100*KiB, Large), files(100, 25, 1, 100*KiB, Small), files(200, 50, 1, 100*KiB, Large)
	alive := aliveIn(slices.Concat(used, idle, fresh))
	run := func(pieces []piece) int64 {
		v := r.volume()
		defer v.Close()
		v.SetAlive(alive)
		return total(pass(t, v, pieces))
	}
	r.run("forgotten", files(1, 25, 1, 100*KiB, Metadata))
	run(slices.Concat(used, idle))
	for range 3 {
		r.days.Add(unusedDays / 2)
		run(used)
	}
	run(fresh)
	if got, want := run(slices.Concat(used, fresh)), size(used)+size(fresh); got != want {
		t.Errorf("%d bytes hit, want %d", got, want)
	}
}

func TestSmallerBudgetTakesEffectAtOnceAndIsRemembered(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	pieces := slices.Concat(files(1, 6, 8, 128*KiB, Large), files(10, 100, 1, KiB, Metadata))
	tiny := files(1, 20000, 1, 20, Small)
	r.run("a", pieces)
	r.run("b", pieces)
	r.run("c", tiny)
	for _, budget := range []int64{6 * MiB, 3 * MiB, 1500 * KiB, 300 * KiB, 100 * KiB, 20 * KiB} {
		r.options.Budget = budget
		d := r.open()
		if r.wantUsed(0, budget); budget >= MiB {
			r.wantUsed(budget/2, budget)
			v := d.Volume("b")
			r.wantPass(v, pieces[48:], 100*KiB) // These are the directories.
			v.Close()
		}
		r.wantIntact()
	}
	r.wantWarnings()
	r.options.Budget = 0
	r.wantHits("a", pieces, 0)
	r.wantUsed(0, 20*KiB)
	r.wantWarnings("budget is too small")
}

func TestSmallerBudgetBindsARunningDump(t *testing.T) {
	t.Parallel()
	r := newRig(t, 64*MiB)
	pieces := files(1, 80, 1, 100*KiB, Large)
	v := r.volume()
	pass(t, v, pieces[:40])
	r.options.Budget = 2 * MiB
	r.open()
	pass(t, v, pieces[40:])
	v.Close()
	r.wantUsed(0, 2*MiB)
	r.wantWarnings("purged or replaced")
}

func TestLeavesATenthOfTheFileSystem(t *testing.T) {
	r := newRig(t, 0)
	others := int64(86 * MiB)
	r.options.space = func(int) (int64, int64, error) { return 100 * MiB, 100*MiB - others - du(r.path), nil }
	r.run("a", files(1, 80, 1, 100*KiB, Large))
	r.wantUsed(3*MiB, 4*MiB)
	r.wantWarnings("10% free")
	others = 88 * MiB
	r.open()
	r.wantUsed(0, 2*MiB)
}

func TestNewVolumesFindRoomInAFullCache(t *testing.T) {
	r := watchedRig(t, 4*MiB)
	r.run("first", files(1, 100, 1, 64*KiB, Large))
	small := files(1, 10, 1, KiB, Small)
	for i := range 8 {
		r.run(fmt.Sprint(i), small)
	}
	for i := range 8 {
		r.wantHits(fmt.Sprint(i), small, size(small))
	}
	r.wantWarnings()
}

func TestIndexOfTinyRecordsStaysInTheBudgetAndShrinks(t *testing.T) {
	t.Parallel()
	r := watchedRig(t, 2*MiB)
	pieces := files(1, 40000, 1, 10, Small)
	r.run("a", pieces)
	if hits, _ := r.run("a", pieces); total(hits) < size(pieces)/2 {
		t.Errorf("hits %v", hits)
	}
	r.run("a", pieces[:100])
	r.wantUsed(0, 128*KiB)
	r.wantHits("a", pieces[:100], 1000)
	r.wantWarnings()
}

// changeSome changes one object in twenty, and replaces half of those by new ones.
func changeSome(r *rand.Rand, pieces []piece) {
	next := pieces[len(pieces)-1].key.Object + 1
	for end := 0; end < len(pieces); {
		start := end
		for end < len(pieces) && pieces[end].key.Object == pieces[start].key.Object {
			end++
		}
		fate := r.IntN(40)
		for i := start; i < end && fate < 2; i++ {
			if pieces[i].version++; fate == 0 {
				pieces[i].key.Object = next
			}
		}
		next++
	}
	slices.SortFunc(pieces, func(a, b piece) int { return a.key.Compare(b.key) })
}

func TestHundredNightsOnThreeVolumes(t *testing.T) {
	t.Parallel()
	budget, largePiece := int64(testenv.Scale(2*MiB, 128*MiB)), testenv.Scale(16*KiB, 256*KiB)
	nights := testenv.Scale(30, 100)
	r := watchedRig(t, budget)
	random := seeded(1)
	volumes := [][]piece{mixed(random, int(budget*3/2), largePiece), mixed(random, int(budget*2/3), largePiece), mixed(random, int(budget/6), largePiece)}
	type period struct {
		hits                [3]int64 // Each volume has one element.
		all, index, written int64
	}
	const length = 10
	periods := make([]period, nights/length)
	for night := range nights {
		p := &periods[night/length]
		for i, pieces := range volumes {
			changeSome(random, pieces)
			hits, counts := r.run(fmt.Sprint(i), pieces)
			p.hits[i] += total(hits) / length
			p.all += total(hits) / length
			p.written += counts.WrittenBytes / length
			p.index += sizeOf(r.file(fmt.Sprint(i), indexSuffix)) / length
		}
		r.days.Add(1)
	}
	for i, p := range periods[1:] {
		t.Logf("from night %d: %.1f%% of the budget hit, %v; indexes %d; wrote %.1f%% a night", (i+1)*length,
			100*float64(p.all)/float64(budget), p.hits, p.index, 100*float64(p.written)/float64(budget))
		if p.all < budget*7/10 || p.all < periods[1].all*9/10 || p.index > periods[1].index*3/2 ||
			min(p.hits[0], p.hits[1]) < budget/4 || p.hits[2] < size(volumes[2])*8/10 {
			t.Errorf("period %d: %+v, after %+v", i+1, p, periods[1])
		}
	}
	r.wantWarnings()
	r.wantIntact()
}

func TestPurgeUnderARunningDump(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 40, 1, 10*KiB, Small)
	d := r.open()
	v := d.Volume("a")
	pass(t, v, pieces[:20])
	v.Commit()
	held := must(os.Open(r.file("a", dataSuffix)))
	defer held.Close()
	r.check(d.Purge(VolumeID("a")))
	if size := must(held.Stat()).Size(); size != 0 {
		t.Errorf("the open file still has %d bytes", size)
	}
	r.wantPass(v, pieces, 0)
	if v.Close(); len(must(d.List()).Volumes) != 0 {
		t.Error("the volume came back")
	}
	r.wantWarnings("purged or replaced")
}
