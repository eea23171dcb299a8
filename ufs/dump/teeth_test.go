package dump_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const (
	freshGo  = "ufs/volume/fresh.go"
	scanGo   = "ufs/volume/scan.go"
	selectGo = "ufs/dump/selection.go"
	dateGo   = "ufs/dump/date.go"
	property = "dump OneArchiveInEveryConfiguration"
)

// safeguards says how to switch each one off, and which package's test must then fail.
// A newline parts the patches of one that needs two.
var safeguards = []struct{ name, file, code, without, test string }{
	{"rule 1", freshGo, "Version: v.fresh.session, Trust: tier.RAMOnly,\ndisk.SetAlive(", "\n_ = (", "volume Rule1"},
	{"rule 2", freshGo, "v.Super.Digest(f.Raw, 0) ^ fresh.now.Salt,\ndisk.SetAlive(", "fresh.now.Salt,\n_ = (", "volume Rule2"},
	{"rule 3, one tick", freshGo, "if v.unsettled(&f.Inode) {", "if false {", "volume Rule3AFileWrittenTwice"},
	{"rule 3, late data", freshGo, " - int64(SettleTime/time.Second)", "", "volume Rule3DataThatLands"},
	{"rule 3, our clock", freshGo, "min(f.now.LastWrite, time.Now().Unix())", "f.now.LastWrite", "volume Rule3AVolumeClock"},
	{"rule 3, the mark", freshGo, "p.Version ^= unsettledMark", "", "volume Rule3AFileWrittenTwice"},
	{"rule 3, devices", freshGo, "fresh.stamp == 0 || fresh.now.Image == 0", "false", "volume Rule3AFileWrittenTwice"},
	{"rule 3, commit", freshGo, "disk.SetConfirm(v.confirm)", "", "volume Rule3BlocksHanded"},
	{"rule 3, live inodes", scanGo, "wanted && !v.Live()", "wanted", "volume Rule3ALiveFile"},
	{"rule 4, large files", freshGo, "if v.options.Full { // rule 4", "if false {", "volume Rule4ALargeFile"},
	{"rule 4, the image", freshGo, "mix(v.survey.inodes)^f.now.Image", "mix(v.survey.inodes)", "volume Rule4ATouchedImage"},
	{"rule 4, unclean", freshGo, "if !f.live && (", "if (", "volume Rule4AnUncleanDevice"},
	{"rule 4, by flag", freshGo, "v.Super.Volatile(&f.Inode) || ", "", "volume Rule4Journals"},
	{"rule 4, by name", freshGo, "v.fresh.volatile = found", "_ = found", "volume Rule4Journals"},
	{"rule 5, evidence", freshGo, "!untouched && !v.survey.survived", "!untouched && false", "volume Rule5AnImageRebuilt"},
	{"rule 5, fs_id", freshGo, "now.ID != last.ID", "false", "volume Rule5AnotherVolume"},
	{"rule 5, clones", freshGo, "|| unwitnessed", "|| unwitnessed && false", "volume Rule5TwoClones"},
	{"rule 6, last write", freshGo, "now.LastWrite < last.LastWrite || ", "", "volume Rule6ARollback"},
	{"rule 6, newest ctime", freshGo, "now.Newest < last.Newest || ", "", "volume Rule6ARollback"},
	{"rule 6, witnesses", freshGo, " || v.survey.regressed", "", "volume Rule6ARollback"},
	{"rule 6, clean flag", freshGo, "now.Clean != last.Clean", "false", "volume Rule6SignsOfACrash"},
	{"rule 6, fsck flag", freshGo, "now.NeedsCheck != last.NeedsCheck", "false", "volume Rule6SignsOfACrash"},
	{"rule 6, a new mount", freshGo, "p.Version ^= fresh.now.DirSalt", "", "volume Rule6ALiveVolume"},
	{"rule 6, link counts", freshGo, "links == v.tally.want", "true", "volume Rule6DirectoriesThatFsck"},
	{"rule 6, on devices", freshGo, "v.fresh.dirsRefuted.Store(true)", "", "volume Rule6DirectoriesThatFsck"},
	{"rule 6, the root", freshGo, "!fresh.dirsTallied.Load() || f.Ino == ufs.RootIno", "false", "volume Rule6TheRoot"},
	{"rule 7, spilling", "tier/spill.go", " && l.err == nil", "", "volume Rule7"},
	{"rule 7, gaps", "tier/elevator.go", "e.salvage(r)", "r.fail(span, err)", "volume Rule7"},
	{"rule 8", freshGo, "!v.target.Holds(dir)", "true", "volume Rule8"},
	{"refresh", freshGo, "case v.options.Refresh:", "case false:", "volume Refresh"},
	{"date of a copy", dateGo, "min(now.Unix(), t.Super.LastWrite.Unix(), newestChange.Sec)", "now.Unix()", "dump BetweenASnapshotAndItsDump"},
	{"date of a snapshot", dateGo, "!t.Taken.IsZero()", "false", "dump TheDumpDate"},
	{"date when unclean", dateGo, "!t.Super.Clean", "false", "dump TheDumpDate"},
	{"date after the base", dateGo, "max(date, base.Unix(), 1)", "max(date, 1)", "dump TheDumpDate"},
	{"the base's second", selectGo, "changedSince(in, s.since)", "changedSince(in, s.since+1)", "dump TheSecondOfTheDump"},
	{"census, rollback", selectGo, "case same || changedSince(in, c.date):", "case listed || changedSince(in, c.date):", "dump ABaseThatDoesNotFit"},
	{"census, unsaved", selectGo, " || s.base.unsaved", "", "dump WhatLeavesANoDump"},
	{"census, reused numbers", selectGo, "if listed && !same && (", "if false && (", "dump ALeftOutFileNever"},
	{"census, moved directories", "ufs/dump/write.go", "v.InUse.Without(a.disowned)", "slices.Clone(v.InUse)", "dump ADirectoryMovedUnder"},
	{"census, moved back", "ufs/dump/nodump.go", "s.census.unsaved.Add(deleted)", "_ = deleted", "dump ADirectoryMovedUnder"},
	{"reused numbers, by date", selectGo, "} else if changed && !s.full {", "} else if false {", "dump ALeftOutFileNever"},
	{"reused numbers, unreadable", "ufs/dump/write.go", ".And(a.faults.inBase)", "", "dump ALostInodeThatMayBeReused"},
	{"blank inodes", scanGo, "case markedUsed && v.Consistent():", "case false:", "dump DamageIsNamed"},
	{"the list of losses", "ufs/dump/write.go", "a.unwrittenLosses()...", "a.unwrittenLosses()[:0]...", "dump ALostInodeKeeps"},
	{"live blocks", "ufs/volume/read.go", "if v.MayBeWritten() {", "if false {", "dump AsItIsRead"},
	{"live names", "ufs/dump/live.go", "stale[in.Ino] = true", "stale[0] = true", "dump ANewNameNever"},
	{"a source at rest", "ufs/dump/write.go", "v.CheckAtRest(ctx)", "error(nil)", "dump ShouldBeAtRest"},
	{"links by identity", "ufs/restore/order.go", "if a.BaseID != 0 {", "if false {", "restore WhichArchives"},
	{"what is inherited", "ufs/restore/state.go", "			c.checkInherited()", "", "restore AChainByDate"},
	{"ranks", "ufs/dump/dumpdates/table.go", "setBack || latest.Made > o.Made", "setBack", "dump/dumpdates RanksRise"},
	{"hidden inodes", "ufs/dump/choose.go", "return errScanAgain", "", "dump DamageIsNamed"},
	{"unreadable headers", scanGo, "v.Doubtful.Set(ino)", "", "dump DamageIsNamed"},

	{"property: rule 2", freshGo, "v.Super.Digest(f.Raw, 0) ^ fresh.now.Salt,\ndisk.SetAlive(", "fresh.now.Salt,\n_ = (", property},
	{"property: rule 3", freshGo, "if v.unsettled(&f.Inode) {", "if false {", property},
	{"property: rule 4", freshGo, "if v.options.Full { // rule 4", "if false {", property},
	{"property: census", selectGo, "if s.base != nil {", "if false {", property},
	{"property: record checksum", "diskcache/record.go", "return xxh3.Hash(data) == sum", "return xxh3.Hash(data) == sum || true", property},
}

// TestTeeth builds the tests against a patched source, so the product needs no switches.
func TestTeeth(t *testing.T) {
	if !testenv.Long() {
		t.Skip("needs WARMDUMP_LONG=1")
	}
	for _, s := range safeguards {
		t.Run(s.name, func(t *testing.T) {
			path := filepath.Join(testenv.Checkout(), s.file)
			source, err := os.ReadFile(path)
			must(t, err)
			text, without := string(source), strings.Split(s.without, "\n")
			for i, code := range strings.Split(s.code, "\n") {
				if n := strings.Count(text, code); n != 1 {
					t.Fatalf("%s has %q %d times", s.file, code, n)
				}
				text = strings.Replace(text, code, without[i], 1)
			}
			patched, overlay := filepath.Join(t.TempDir(), "patched.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, err := json.Marshal(map[string]any{"Replace": map[string]string{path: patched}})
			must(t, err)
			must(t, os.WriteFile(overlay, replace, 0o600))
			must(t, os.WriteFile(patched, []byte(text), 0o600))

			pkg, test, _ := strings.Cut(s.test, " ")
			args := []string{"test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast", "-v", "-run", test, "github.com/warmdump/warmdump/ufs/" + pkg}
			failed := "--- FAIL"
			if s.test == property {
				args, failed = append(args, "-rapid.shrinktime=1ms"), "[rapid] failed after"
			}
			switch out, _ := exec.Command(testenv.Tool(t, "go"), args...).CombinedOutput(); {
			case strings.Contains(string(out), failed):
				_, rest, _ := strings.Cut(string(out), failed)
				t.Logf("%s%.100s", failed, strings.Split(rest, "\n")[0])
			case strings.Contains(string(out), "--- SKIP"):
				t.Skipf("the test cannot run here:\n%s", out)
			default:
				t.Errorf("no test failed:\n%s", out)
			}
		})
	}
}
