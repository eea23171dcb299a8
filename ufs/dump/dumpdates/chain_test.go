package dumpdates

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/tape"
)

// made describes a dump of the volume "a" that ran at the given time. The volume last changed on day 1.
func made(t *testing.T, f File, level int, at time.Time) Dump {
	d, table, moment := dumpOf(t, f, "a", level, day(1)), read(t, f), tape.MomentOf(at)
	d.Origin, _ = table.AssignRank("a", tape.Origin{ID: tape.ID(moment) + tape.ID(level), Made: moment, Rank: moment})
	return d
}

func recordDump(t *testing.T, f File, d Dump) Dump {
	t.Helper()
	check(t, f.Record(t.Context(), d))
	return d
}

func checkBase(t *testing.T, f File, level, want int, saying string) {
	t.Helper()
	got := -1
	base, why := read(t, f).Base("a", level, day(20))
	if base != nil {
		got = base.Level
	}
	if got != want || !strings.Contains(why, saying) || saying == "" && why != "" {
		t.Errorf("level %d builds on level %d, not %d: %q", level, got, want, why)
	}
}

func TestABaseInTheFutureIsNeverUsed(t *testing.T) {
	checkBase(t, newFile(t, stockLine("a", 0, day(25))), 1, -1, "in the future")
	// The stock dump has built level 2 on the line from the future, and so has missed changes.
	f := newFile(t, stockLine("a", 0, day(1))+stockLine("a", 1, day(25))+stockLine("a", 2, day(3)))
	checkBase(t, f, 3, 0, "level 1 dump is dated Thu Jun 25")
	record(t, f, "a", 3, day(20))
	if got := contents(f.Path); got != stockLine("a", 0, day(1))+stockLine("a", 3, day(20)) {
		t.Errorf("the line would be used once its day has come:\n%s", got)
	}
}

func TestAFullDumpRemovesTheLinesOfLowerLevels(t *testing.T) {
	f := newFile(t, stockLine("a", 0, day(5))+stockLine("b", 0, day(5)))
	d := dumpOf(t, f, "a", 2, day(6))
	d.Base, d.Date = nil, day(2)
	recordDump(t, f, d)
	checkBase(t, f, 1, -1, "")
	checkBase(t, f, 3, 2, "")
	if !strings.Contains(contents(f.Path), stockLine("b", 0, day(5))) {
		t.Error("another name has lost its line")
	}
}

func TestRanksRiseWhateverTheClockDoes(t *testing.T) {
	f := newFile(t, "")
	first := recordDump(t, f, made(t, f, 0, day(2)))
	damaged := made(t, f, 1, day(29))
	check(t, f.NoteUnrecorded(damaged.Entry))
	corrected := recordDump(t, f, made(t, f, 1, day(3)))
	check(t, os.Remove(f.Path))
	next := recordDump(t, f, made(t, f, 0, day(4)))
	if first.Rank != first.Made || corrected.Compare(damaged.Origin) <= 0 || next.Compare(corrected.Origin) <= 0 {
		t.Errorf("got %+v, %+v, %+v and %+v", first.Origin, damaged.Origin, corrected.Origin, next.Origin)
	}
	// The rank stays the same, so that the clock still orders two dumps if dumpdates is rolled back between them.
	if next.Rank != corrected.Rank {
		t.Errorf("the rank went on from %d to %d", corrected.Rank, next.Rank)
	}
	if again := made(t, f, 0, day(3)); again.Compare(next.Origin) <= 0 {
		t.Errorf("after another step back, %+v comes before %+v", again.Origin, next.Origin)
	}
	if latest := read(t, f).Latest()[0]; !latest.MadeAt().Equal(day(4)) || !latest.Date.Equal(day(1)) {
		t.Errorf("the latest ran at %v, with the date %v", latest.MadeAt(), latest.Date)
	}
}

func TestADumpWhoseBaseWasReplacedIsNotPublished(t *testing.T) {
	f := newFile(t, "")
	recordDump(t, f, made(t, f, 0, day(2)))
	slow := made(t, f, 1, day(3))
	recordDump(t, f, made(t, f, 0, day(4))) // This writes the same line as the first level 0.
	slow.Publish = func(func() error) error { panic("published") }
	if err := f.Record(t.Context(), slow); !errors.Is(err, ErrBaseReplaced) {
		t.Errorf("got %v", err)
	}
}

func TestAKillBetweenPublishingAndRecording(t *testing.T) {
	for replaces, wantBase := range map[bool]int{true: 0, false: 2} {
		f := newFile(t, "")
		for level := range 3 {
			recordDump(t, f, made(t, f, level, day(2+level)))
		}
		// Publish copies the files elsewhere, to keep the state that a kill at that moment would leave.
		killed, d := File{t.TempDir() + "/dumpdates", time.UTC}, made(t, f, 1, day(6))
		d.Replaces = replaces
		d.Publish = func(func() error) error {
			overwrite(t, killed, contents(f.Path))
			return errors.Join(os.CopyFS(killed.Path+".warmdump", os.DirFS(f.Path+".warmdump")), os.ErrInvalid)
		}
		if err := f.Record(t.Context(), d); !errors.Is(err, os.ErrInvalid) {
			t.Fatal(err)
		}
		checkBase(t, f, 3, 2, "") // A failure that was undone leaves no entry in doubt.
		checkBase(t, killed, 3, wantBase, map[bool]string{true: "was killed"}[replaces])
		recordDump(t, killed, made(t, killed, 3, day(7)))
		checkBase(t, killed, 4, 3, "")
	}
}

func TestACensusIsKeptWhenTheStockDumpReplacesItsLine(t *testing.T) {
	f := newFile(t, "")
	recordDump(t, f, made(t, f, 0, day(2)))
	overwrite(t, f, stockLine("a", 0, day(9)))
	record(t, f, "b", 0, day(10))
	if run := read(t, f).LatestCensus("a"); !run.Date.Equal(day(1)) || contents(run.Census) != "a0" {
		t.Errorf("the latest dump with a census is %+v", run)
	}
}
