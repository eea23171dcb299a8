package dumpdates

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/tape"
)

// made is a dump of "a" that ran at a time, of a volume that last changed on day 1.
func made(t *testing.T, f File, level int, at time.Time) Dump {
	d, table, moment := dumpOf(t, f, "a", level, day(1)), must(f.Read(t.Context())), tape.MomentOf(at)
	d.Origin, _ = table.Place("a", tape.Origin{ID: tape.ID(moment) + tape.ID(level), Made: moment, Rank: moment})
	return d
}

func recordDump(t *testing.T, f File, d Dump) Dump {
	t.Helper()
	if err := f.Record(t.Context(), d); err != nil {
		t.Fatal(err)
	}
	return d
}

func checkBase(t *testing.T, f File, level, want int, saying string) {
	t.Helper()
	got := -1
	base, why := must(f.Read(t.Context())).Base("a", level, day(20))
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

func TestAFullDumpEndsTheLowerLevelsThatWereDiscredited(t *testing.T) {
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
	if err := f.NoteUnrecorded(damaged.Entry); err != nil {
		t.Fatal(err)
	}
	corrected := recordDump(t, f, made(t, f, 1, day(3)))
	if err := os.Remove(f.Path); err != nil {
		t.Fatal(err)
	}
	next := recordDump(t, f, made(t, f, 0, day(4)))
	if first.Rank != first.Made || corrected.Compare(damaged.Origin) <= 0 || next.Compare(corrected.Origin) <= 0 {
		t.Errorf("got %+v, %+v, %+v and %+v", first.Origin, damaged.Origin, corrected.Origin, next.Origin)
	}
	// So two dumps still go by the clock if dumpdates is rolled back between them.
	if next.Rank != corrected.Rank {
		t.Errorf("the rank went on from %d to %d", corrected.Rank, next.Rank)
	}
	if again := made(t, f, 0, day(3)); again.Compare(next.Origin) <= 0 {
		t.Errorf("after another step back, %+v comes before %+v", again.Origin, next.Origin)
	}
	if latest := must(f.Read(t.Context())).Latest()[0]; !latest.Ran().Equal(day(4)) || !latest.Date.Equal(day(1)) {
		t.Errorf("the latest ran at %v, with the date %v", latest.Ran(), latest.Date)
	}
}

func TestADumpWhoseBaseWasReplacedIsNotPublished(t *testing.T) {
	f := newFile(t, "")
	recordDump(t, f, made(t, f, 0, day(2)))
	slow := made(t, f, 1, day(3))
	recordDump(t, f, made(t, f, 0, day(4))) // its line is the same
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
		// What the files hold at the moment of the kill is copied elsewhere.
		killed, d := File{t.TempDir() + "/dumpdates", time.UTC}, made(t, f, 1, day(6))
		d.Replaces = replaces
		d.Publish = func(func() error) error {
			overwrite(t, killed, contents(f.Path))
			return errors.Join(os.CopyFS(killed.Path+".warmdump", os.DirFS(f.Path+".warmdump")), os.ErrInvalid)
		}
		if err := f.Record(t.Context(), d); !errors.Is(err, os.ErrInvalid) {
			t.Fatal(err)
		}
		checkBase(t, f, 3, 2, "") // a failure that was undone leaves no doubt
		checkBase(t, killed, 3, wantBase, map[bool]string{true: "was killed"}[replaces])
		recordDump(t, killed, made(t, killed, 3, day(7)))
		checkBase(t, killed, 4, 3, "")
	}
}

func TestACensusOutlastsItsLineAsAWitness(t *testing.T) {
	f := newFile(t, "")
	recordDump(t, f, made(t, f, 0, day(2)))
	overwrite(t, f, stockLine("a", 0, day(9)))
	record(t, f, "b", 0, day(10))
	if w := must(f.Read(t.Context())).Witness("a"); !w.Date.Equal(day(1)) || contents(w.Census) != "a0" {
		t.Errorf("the witness is %+v", w)
	}
}
