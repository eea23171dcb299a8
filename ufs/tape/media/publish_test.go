package media

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// volumeOf returns distinct contents for each volume of each night's archive.
func volumeOf(night, volume int) []byte {
	return bytes.Repeat([]byte{byte(night), byte(volume)}, tape.RecordSize)
}

// finished returns an output with one volume for each name, ready for Publish.
func finished(t *testing.T, night int, names ...string) *Output {
	t.Helper()
	out := mustOpen(t.Context(), t, Options{Names: names, BlockKiB: 1})
	for i := range names {
		if i > 0 {
			must(t, out.NextVolume())
		}
		_, err := out.Write(volumeOf(night, i))
		must(t, err)
	}
	must(t, out.Finish())
	return out
}

func publish(t *testing.T, night int, damaged bool, names ...string) {
	t.Helper()
	out := finished(t, night, names...)
	defer out.Close()
	must(t, out.Publish(damaged, nil))
}

func checkSet(t *testing.T, night int, names ...string) {
	t.Helper()
	for i, name := range names {
		checkContents(t, name, volumeOf(night, i))
	}
}

func TestADamagedArchiveReplacesNothing(t *testing.T) {
	enter(t)
	publish(t, 1, true, "a")
	publish(t, 2, false, "a", "b")
	publish(t, 3, true, "a", "b", "c")
	publish(t, 4, true, "a")
	must(t, os.WriteFile("empty", nil, 0o600))
	publish(t, 5, true, "empty")
	checkSet(t, 2, "a", "b")
	checkSet(t, 3, "a.damaged", "b.damaged", "c.damaged")
	checkSet(t, 4, "a.damaged-2")
	checkSet(t, 5, "empty")
	checkNames(t, "a", "a.damaged", "a.damaged-2", "b", "b.damaged", "c.damaged", "empty")
}

func TestAFailurePutsEveryOldFileBack(t *testing.T) {
	errRecord := errors.New("dumpdates is full")
	for name, fail := range map[string]func(*Output) error{
		"recording fails": func(out *Output) error { return out.Publish(false, func() error { return errRecord }) },
		"the last rename fails": func(out *Output) error {
			must(t, os.Remove(out.staged[2].Name()))
			return out.Publish(false, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t)
			must(t, os.Mkdir("other", 0o700))
			publish(t, 1, false, "a", "other/c")
			out := finished(t, 2, "a", "b", "other/c")
			if err := fail(out); err == nil {
				t.Error("it succeeded")
			}
			out.Close()
			checkSet(t, 1, "a", "other/c")
			checkNames(t, "a", "other")
			if left, _ := filepath.Glob("other/*"); len(left) != 1 {
				t.Errorf("left behind: %q", left)
			}
		})
	}
}

// kill simulates a killed dump: it releases the output's locks and leaves its files behind.
func kill(out *Output, j *journal) {
	for _, f := range out.staged {
		_ = f.Close()
	}
	out.staged = nil
	_ = j.file.Close()
}

func TestTheNextDumpRecoversAKilledOne(t *testing.T) {
	for _, withLinks := range []bool{true, false} {
		// Publishing has six steps: it hides two old files, renames three new ones and changes the journal's state.
		for steps := range 7 {
			t.Run(fmt.Sprint(withLinks, steps), func(t *testing.T) {
				dir := enter(t)
				publish(t, 1, false, "a", "b")
				out := finished(t, 2, "a", "b", "c")
				j, err := beginJournal(out.staged[2].target.path, out.changes(false))
				must(t, err)
				setAside := map[bool]func(string, string) error{true: os.Link, false: os.Rename}[withLinks]
				for step := range steps {
					switch {
					case step < 2:
						must(t, setAside(j.changes[step].Path, j.changes[step].Old))
					case step < 5:
						must(t, os.Rename(out.staged[step-2].Name(), j.changes[step-2].Path))
					default:
						must(t, j.setState(stateKeep))
					}
				}
				kill(out, j)

				must(t, os.Rename(dir, dir+"moved"))
				publish(t, 3, false, dir+"moved/unrelated")
				if must(t, os.Rename(dir+"moved", dir)); steps < 6 {
					checkSet(t, 1, "a", "b")
					checkNames(t, "a", "b", "unrelated")
				} else {
					checkSet(t, 2, "a", "b", "c")
					checkNames(t, "a", "b", "c", "unrelated")
				}
			})
		}
	}
}

func TestAnOldJournalLeavesALaterArchiveAlone(t *testing.T) {
	enter(t)
	publish(t, 1, false, "a")
	out := finished(t, 2, "a")
	j, err := beginJournal(out.staged[0].target.path, out.changes(false))
	must(t, err, os.Link("a", j.changes[0].Old), os.WriteFile("later", []byte("later"), 0o600), os.Rename("later", "a"))
	kill(out, j)
	publish(t, 3, false, "b")
	checkContents(t, "a", []byte("later"))
}

func TestAJournalThatCannotBeReadIsKept(t *testing.T) {
	enter(t)
	out := finished(t, 1, "a")
	j, err := beginJournal(out.staged[0].target.path, out.changes(false))
	must(t, err)
	kill(out, j)
	checkError(t, recoverJournal(j.file, nil), "closed") // Reading the closed file stands in for an I/O error.
	_, err = os.Stat(j.file.Name())
	must(t, err)
}

func TestOnlyAbandonedFilesAreCleanedUp(t *testing.T) {
	enter(t)
	running := finished(t, 1, "a")
	const foreign, stale = ".b.warmdump-partial-A@00000000", ".c.warmdump-partial-A@00000000"
	for _, name := range []string{".a.warmdump-partial-1", ".monday.warmdump-partial-A" + hostTag(), ".a.warmdump-lock-0", ".a.warmdump-journal-A", foreign, stale, ".other"} {
		must(t, os.WriteFile(name, nil, 0o600))
	}
	must(t, os.Chtimes(stale, time.Time{}, time.Now().Add(-2*otherHostGrace)))
	publish(t, 2, false, "tuesday")
	must(t, running.Publish(false, nil))
	checkNames(t, foreign, ".other", "a", "tuesday")
}

func TestSetsThatArePublishedAtOnceDoNotMix(t *testing.T) {
	enter(t)
	names := numbered("v", 6)
	for range 5 {
		var group errgroup.Group
		for _, out := range []*Output{finished(t, 1, names...), finished(t, 2, names...), finished(t, 3, names...)} {
			group.Go(func() error { return out.Publish(false, nil) })
		}
		must(t, group.Wait())
		checkSet(t, int(testenv.ReadFile(t, names[0])[0]), names...)
		checkNames(t, names...)
	}
}

func TestAShorterSetRemovesSurplusOldVolumes(t *testing.T) {
	enter(t)
	must(t, os.WriteFile("v005", []byte(strings.Repeat("no archive", 1000)), 0o600))
	must(t, dump(t, Options{Names: numbered("v", 5), VolumeKiB: 200}))
	checkNames(t, numbered("v", 5)...)
	must(t, dump(t, Options{Names: numbered("v", 5), VolumeKiB: 400}))
	checkNames(t, "v001", "v002", "v005")
}

func TestAFullDiskIsTriedAgainOnceThereIsRoom(t *testing.T) {
	enter(t)
	var disk *smallDisk
	asked := 0
	out := mustOpen(t.Context(), t, Options{Names: []string{"a"}, BlockKiB: 10, MakeRoom: func() bool {
		asked++
		disk.room += 100_000
		return true
	}})
	disk = &smallDisk{out.sink, 1000}
	out.sink = disk
	must(t, writeSample(out, 10), commit(out))
	if checkContents(t, "a", sampleBytes(t, 10)); asked < 2 {
		t.Errorf("room was asked for %d times", asked)
	}
}
