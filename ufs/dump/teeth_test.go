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
	volumeGo = "ufs/volume/volume.go"
	rulesGo  = "ufs/fresh/file.go"
	scanGo   = "ufs/volume/scan.go"
	selectGo = "ufs/dump/selection.go"
	dateGo   = "ufs/dump/lineage.go"
	property = "dump OneArchiveInEveryConfiguration"
)

// safeguards gives a patch that switches each one off, and the package and test that must then fail. A
// newline separates the parts of a patch. The freshness rules themselves have table tests in package
// fresh, so the rows for them check only that they are applied.
var safeguards = []struct{ name, file, code, without, test string }{
	{"rule 1", volumeGo, "fresh.AlwaysFromSource(nonce)\nAlive: v.Monitor.isScannedVersion", "fresh.Verdict{}\nAlive: func(_, _ uint64) bool { return true }", "volume Rule1"},
	{"rule 3, commit", "ufs/volume/monitor.go", "if !m.mayHaveChanged(ctx) {", "if true {", "volume Rule3BlocksHanded"},
	{"rule 3, live inodes", scanGo, "wanted && !s.Source.Live()", "wanted", "volume Rule3ALiveFile"},
	{"rule 4, large files", volumeGo, "Full: o.Full, ", "", "volume Rule4ALargeFile"},
	{"rule 4, by name", volumeGo, "v.volatile = volatile", "_ = volatile", "volume Rule4Journals"},
	{"rule 6, link counts", "ufs/fresh/links.go", "sum != links.want", "false", "volume Rule6DirectoriesThatFsck"},
	{"rule 7, spilling", "tier/spill.go", " && l.err == nil", "", "volume Rule7"},
	{"rule 7, gaps", "tier/elevator.go", "e.salvage(r, scratch)", "r.fail(span, err)", "volume Rule7"},
	{"rule 8", volumeGo, "t.Holds(o.Cache.Dir())", "false", "volume Rule8"},
	{"refresh", volumeGo, "Refresh: o.Refresh, ", "", "volume Refresh"},
	{"date of a copy", dateGo, "min(now.Unix(), t.Super.LastWrite.Unix(), newestChange.Sec)", "now.Unix()", "dump BetweenASnapshotAndItsDump"},
	{"date of a snapshot", dateGo, "!t.Taken.IsZero()", "false", "dump TheDumpDate"},
	{"date when unclean", dateGo, "!t.Super.Clean", "false", "dump TheDumpDate"},
	{"date after the base", dateGo, "max(date, base.Unix(), 1)", "max(date, 1)", "dump TheDumpDate"},
	{"the base's second", selectGo, "changedSince(in, s.since)", "changedSince(in, s.since+1)", "dump TheSecondOfTheDump"},
	{"census, rollback", selectGo, "case same || changedSince(in, c.date):", "case listed || changedSince(in, c.date):", "dump ABaseThatDoesNotFit"},
	{"census, unsaved", selectGo, " || s.base.unsaved", "", "dump WhatLeavesANoDump"},
	{"census, reused numbers", selectGo, "if listed && !same && (", "if false && (", "dump ALeftOutFileNever"},
	{"census, moved directories", "ufs/dump/write.go", "v.InUse.Without(a.markedFree)", "slices.Clone(v.InUse)", "dump ADirectoryMovedUnder"},
	{"census, moved back", "ufs/dump/nodump.go", "s.census.unsaved.Add(deleted)", "_ = deleted", "dump ADirectoryMovedUnder"},
	{"reused numbers, by date", selectGo, "} else if changed && !s.full {", "} else if false {", "dump ALeftOutFileNever"},
	{"reused numbers, unreadable", "ufs/dump/write.go", ".And(a.faults.inBase)", "", "dump ALostInodeThatMayBeReused"},
	{"blank inodes", scanGo, "case markedUsed && v.Source.Consistent():", "case false:", "dump DamageIsNamed"},
	{"the list of losses", "ufs/dump/write.go", "a.unwrittenLosses()...", "a.unwrittenLosses()[:0]...", "dump ALostInodeKeeps"},
	{"live blocks", "ufs/volume/read.go", "if v.Source.MayBeWritten() {", "if false {", "dump AsItIsRead"},
	{"live names", "ufs/dump/live.go", "stale[in.Ino] = true", "stale[0] = true", "dump ANewNameNever"},
	{"a source at rest", "ufs/dump/write.go", "v.Monitor.CheckAtRest(ctx)", "error(nil)", "dump ShouldBeAtRest"},
	{"links by identity", "ufs/restore/order.go", "if a.BaseID != 0 {", "if false {", "restore WhichArchives"},
	{"what is inherited", "ufs/restore/state.go", "			c.checkInherited()", "", "restore AChainByDate"},
	{"ranks", "ufs/dump/dumpdates/table.go", "setBack || latest.Made > o.Made", "setBack", "dump/dumpdates RanksRise"},
	{"hidden inodes", "ufs/dump/choose.go", "return errScanAgain", "", "dump DamageIsNamed"},
	{"unreadable headers", scanGo, "s.Doubtful.Set(ino)", "", "dump DamageIsNamed"},

	{"property: rule 2", rulesGo, "d.today.Super.Digest(in.Raw, 0) ^ \nuint32(version^d.Next.Salt) == digest", "\ntrue", property},
	{"property: rule 3", rulesGo, "d.Unsettled(in)", "false", property},
	{"property: rule 4", rulesGo, "in.Size >= LargeFile", "false", property},
	{"property: census", selectGo, "if s.base != nil {", "if false {", property},
	{"property: record checksum", "diskcache/record.go", "return xxh3.Hash(data) == sum", "return xxh3.Hash(data) == sum || true", property},
}

// TestTeeth shows that each safeguard has a test that fails without it. It builds the tests against a patched
// source, so the product needs no switches. The quick version checks only that each patch still applies.
func TestTeeth(t *testing.T) {
	for _, s := range safeguards {
		t.Run(s.name, func(t *testing.T) {
			path := filepath.Join(testenv.Checkout(), s.file)
			text, without := string(testenv.ReadFile(t, path)), strings.Split(s.without, "\n")
			for i, code := range strings.Split(s.code, "\n") {
				if n := strings.Count(text, code); n != 1 {
					t.Fatalf("%s has %q %d times", s.file, code, n)
				}
				text = strings.Replace(text, code, without[i], 1)
			}
			if !testenv.Long() {
				return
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
