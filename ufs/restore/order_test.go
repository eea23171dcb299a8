package restore_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func noon(day int) tape.Moment { return tape.Moment(day*86400+43200) * tape.Second }

// dumped describes an archive of a tree with the files a to f. It holds only the file that has its own name, so the
// restored files show which archives were used.
type dumped struct {
	name string
	tape.Info
	stock bool
}

// dated describes an archive of warmdump's first release, which has dates but no lineage.
func dated(name string, lvl, day, baseDay int) dumped {
	return dumped{name: name, Info: level(lvl, day, baseDay)}
}

func stock(name string, lvl, day, baseDay int) dumped {
	return dumped{name: name, Info: level(lvl, day, baseDay), stock: true}
}

func idOf(name string) tape.ID { return tape.ID(name[0]) }

// linked describes an archive with a lineage, made at noon of madeDay. It knows its base's ID unless base is "".
func linked(name string, lvl, day, baseDay, madeDay int, base string) dumped {
	d := dated(name, lvl, day, baseDay)
	d.Origin = tape.Origin{ID: idOf(name), Made: noon(madeDay), Rank: noon(madeDay)}
	d.NewestChange, d.NewestUnchanged, d.Inherited.Skipped = tape.MomentOf(d.Date), tape.MomentOf(d.Base), ^uint64(0)
	if base != "" {
		d.BaseID = idOf(base)
	}
	return d
}

func (d dumped) with(change func(*tape.Lineage)) dumped {
	change(&d.Lineage)
	return d
}

func nothingLeftOut(l *tape.Lineage) { l.Inherited.Skipped = 0 }

func ranked(day int) func(*tape.Lineage) { return func(l *tape.Lineage) { l.Rank = noon(day) + 1 } }
func follows(day int) func(*tape.Lineage) {
	return func(l *tape.Lineage) { l.PreviousMade = noon(day) }
}
func baseMade(day int) func(*tape.Lineage) {
	return func(l *tape.Lineage) { l.BaseMade = uint32(noon(day) / tape.Second) }
}
func quietSince(day int) func(*tape.Lineage) {
	return func(l *tape.Lineage) { l.NewestUnchanged = tape.Moment(day*86400) * tape.Second }
}

func (d dumped) write(t *testing.T, in string) string {
	var entries []ufs.DirEntry
	var nodes []node
	for letter := 'a'; letter <= 'f'; letter++ {
		ino := ufs.Ino(3 + letter - 'a')
		entries, nodes = append(entries, name(string(letter), ino)), append(nodes, unchanged(ino))
		if d.name[0] == byte(letter) {
			nodes[len(nodes)-1] = file(ino, "")
		}
	}
	archive := build(t, d.Info, append([]node{dir(2, entries...)}, nodes...)...)
	if d.stock {
		dumptest.AsStock(archive)
	}
	path := filepath.Join(in, d.name)
	must(t, os.WriteFile(path, archive, 0o600))
	return path
}

func TestWhichArchivesMakeTheChain(t *testing.T) {
	const today = 100
	for name, c := range map[string]struct {
		archives []dumped
		// used names the archives whose files are restored. fails is a part of the message, if the restore must fail.
		used, fails string
	}{
		"a full dump after an idle night": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 6, 6, 1, 6, "a"), linked("c", 0, 6, 0, 7, ""), linked("d", 1, 8, 6, 8, "c")}, "c d", "",
		},
		"a full dump after a rollback": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 1, 3, 1, 3, "a"), linked("c", 2, 2, 0, 4, "")}, "c", "",
		},
		"another archive with the base's date": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("c", 1, 3, 1, 3, "b").with(baseMade(2))}, "c", "it has the date that",
		},
		"a clock that was corrected": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 0, 900, 0, 900, ""), linked("c", 1, 3, 0, 3, "").with(ranked(900))}, "c", "",
		},
		"a corrected clock, and dumpdates was lost": {
			[]dumped{linked("b", 0, 900, 0, 900, ""), linked("c", 0, 3, 0, 3, "")}, "", "the clock was wrong",
		},
		"a corrected clock, and dumpdates was lost later": {
			[]dumped{linked("b", 0, 3, 0, 3, "").with(ranked(900)), linked("c", 0, 4, 0, 4, "")}, "", "the clock was wrong",
		},
		"a clock that is ahead since the last dump": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 0, 900, 0, 900, "").with(follows(1))}, "b", "",
		},
		"a clock that is ahead, and the host was rolled back": {
			[]dumped{linked("b", 0, 900, 0, 900, "").with(follows(1)), linked("c", 0, 1, 0, 3, "").with(follows(1))}, "", "the clock was wrong",
		},
		"dumps long after a corrected clock": {
			[]dumped{linked("a", 0, 5, 0, 5, "").with(ranked(900)), linked("b", 0, 4, 0, 6, "").with(ranked(900))}, "b", "",
		},
		"a stock incremental long after a corrected clock": {
			[]dumped{linked("a", 0, 5, 0, 5, "").with(ranked(900)), linked("b", 1, 6, 5, 6, "a").with(ranked(900)), stock("c", 1, 7, 5)}, "a c", "",
		},
		"a later copy of the base": {
			[]dumped{linked("b", 0, 1, 0, 2, "").with(nothingLeftOut), linked("c", 1, 3, 1, 3, "a").with(baseMade(1))}, "b c", "",
		},
		"a later copy that nodump kept files out of": {
			[]dumped{linked("b", 0, 1, 0, 2, ""), linked("c", 1, 3, 1, 3, "a").with(baseMade(1))}, "c", "gap in the chain",
		},
		"a clock that is ahead, and a volume whose clock is not": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 0, 2, 0, 900, "")}, "b", "",
		},
		"restoring under a clock that is far behind": {
			[]dumped{linked("a", 0, 800, 0, 800, ""), linked("b", 0, 900, 0, 900, "")}, "b", "",
		},
		"two dumps made at one time": {[]dumped{linked("a", 0, 1, 0, 2, ""), linked("b", 0, 1, 0, 2, "")}, "", "at the same time"},
		"a chain made at one time": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 1, 1, 1, 1, "a"), linked("c", 2, 1, 1, 1, "b")}, "a b c", "",
		},
		"a dump without dates":       {[]dumped{dated("a", 0, 0, 0), linked("b", 0, 1, 0, 1, "")}, "", "has no date"},
		"-T after quiet days":        {[]dumped{linked("a", 0, 1, 0, 1, ""), linked("b", 1, 9, 5, 9, "").with(quietSince(1))}, "a b", ""},
		"-T on a version 1 archive":  {[]dumped{dated("a", 0, 1, 0), linked("b", 1, 9, 5, 9, "").with(quietSince(1))}, "a b", ""},
		"-T after a change":          {[]dumped{linked("a", 0, 1, 0, 8, ""), linked("b", 1, 9, 5, 9, "").with(quietSince(2))}, "b", "gap in the chain"},
		"-T after a rollback":        {[]dumped{linked("a", 0, 4, 0, 4, ""), linked("b", 1, 2, 5, 9, "").with(quietSince(1))}, "b", "gap in the chain"},
		"a version 1 chain goes on":  {[]dumped{dated("a", 0, 1, 0), dated("b", 1, 2, 1), linked("c", 2, 3, 2, 3, "")}, "a b c", ""},
		"a full dump wins a tie":     {[]dumped{dated("a", 0, 1, 0), dated("b", 6, 6, 1), dated("c", 0, 6, 0)}, "c", ""},
		"a tied full dump is a base": {[]dumped{dated("b", 5, 6, 1), dated("e", 6, 6, 6), dated("c", 0, 6, 0), dated("d", 1, 8, 6)}, "c d", ""},
		"two full dumps of one date": {[]dumped{dated("a", 0, 1, 0), dated("b", 0, 1, 0), dated("c", 1, 2, 1)}, "", "may hold different files"},
		"a rollback in version 1":    {[]dumped{dated("a", 0, 1, 0), dated("b", 2, 3, 1), dated("c", 3, 2, 0)}, "", "rolled back"},
		"a stock full dump after a corrected clock": {
			[]dumped{linked("a", 0, 5, 0, 5, "").with(ranked(900)), stock("b", 0, 7, 0)}, "", "the clock was wrong",
		},
		"a stock dump in the middle":  {[]dumped{linked("a", 0, 1, 0, 1, ""), stock("b", 1, 2, 1), linked("c", 2, 3, 2, 3, "")}, "a b c", ""},
		"a stock dump on a high rank": {[]dumped{linked("a", 0, 1, 0, 1, "").with(ranked(50)), stock("b", 1, 2, 1)}, "a b", ""},
		"a stock dump from before a rollback to its base": {
			[]dumped{stock("b", 1, 2, 1), linked("c", 0, 1, 0, 9, "").with(follows(8))}, "c", "",
		},
		"a rollback that dumpdates did not see": {[]dumped{stock("b", 1, 2, 1), linked("c", 0, 1, 0, 9, "")}, "", "rolled back"},
		"a damaged dump beside its name": {
			[]dumped{linked("a", 0, 1, 0, 1, ""), {name: "a.damaged", Info: linked("b", 1, 2, 0, 2, "").Info}}, "a", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			in := t.TempDir()
			for _, d := range c.archives {
				paths = append(paths, d.write(t, in))
			}
			for range 2 {
				slices.Reverse(paths)
				out := filepath.Join(t.TempDir(), "out")
				o := runWith(t, restore.Options{Archives: paths, Now: noon(today).Time()}, restore.Target{Dir: out})
				o.check(c.fails != "", c.fails)
				if c.used != "" {
					o.holds(strings.ReplaceAll(c.used, " ", "= ") + "=")
				} else if _, err := os.Stat(out); err == nil {
					t.Error("the target was made")
				} else {
					o.fails("either "+in, " or "+in, "more than one reading")
				}
			}
		})
	}
}

func TestCopiesOfOneArchiveAreOneReading(t *testing.T) {
	nodes := []node{dir(2, name("a", 3)), file(3, "a")}
	sound := build(t, level(0, 1, 0), nodes...)
	nodes[1].Atime.Sec++
	for kind, other := range map[string][]byte{"same": sound, "read since": build(t, level(0, 1, 0), nodes...), "cut": sound[:7<<10]} {
		for _, archives := range [][]string{{save(t, sound), save(t, other)}, {save(t, other), save(t, sound)}} {
			t.Run(kind, func(t *testing.T) {
				extract(t, archives...).succeeds("the same level and dates").holds("a=a")
			})
		}
	}
}

func TestALeftoverVolumeOfAnOlderDumpIsPassedOver(t *testing.T) {
	volume2 := func(day int) string {
		archive := build(t, level(0, day, 0), dir(2))
		var h tape.Header
		must(t, h.Decode(archive))
		h.Volume = 2
		h.Encode(archive)
		return save(t, archive)
	}
	whole := saved(t, level(0, 5, 0), dir(2, name("a", 3)), file(3, "a"))
	extract(t, whole, volume2(4)).succeeds("is superseded").holds("a=a")
	extract(t, whole, volume2(6)).fails("whose volume 1 is not given")
	verify(t, "", whole, volume2(4)).fails("whose volume 1 is not given")
}

// editAndDump changes a file and makes a level 0. It returns the volume as it is and as it was before the change, each
// with the failure that a level 1 of it must cause.
func editAndDump(t *testing.T, fs *mkfs.FS) (level0 string, date time.Time, failures map[string]string) {
	older := dumptest.Copy(t, fs.Path, fs.Path+".older")
	fs.Advance(time.Hour)
	fs.At("d/edited").Append([]byte("undone"))
	fs.Sync()
	level0, date = dumpImage(t, fs.Path, 0, time.Time{})
	return level0, date, map[string]string{fs.Path: "", older: "by its date alone"}
}

func TestAChainByDateFailsIfTheVolumeWasRolledBack(t *testing.T) {
	level0, date, failures := editAndDump(t, sampleVolume(t))
	for image, says := range failures {
		level1, _ := dumpImage(t, image, 1, date)
		extract(t, level0, level1).check(says != "", says)
		verify(t, "", level0, level1).check(says != "", says)
	}
}

func TestALossOutsideThePathDoesNotAffectTheRollbackCheck(t *testing.T) {
	fs := sampleVolume(t)
	lost := fs.WriteFile("lost", nil).InodeOffset()
	fs.Sync()
	level0, date, failures := editAndDump(t, fs)
	for image, says := range failures {
		raw := testenv.ReadFile(t, image)
		copy(raw[lost:], []byte{0xff, 0xff})
		must(t, os.WriteFile(image, raw, 0o600))
		level1, _ := dumpImage(t, image, 1, date)
		verify(t, "", level0, level1).fails("./lost: dump could not read it")
		run(t, restore.Target{Dir: t.TempDir(), Paths: []string{"d/edited"}}, level0, level1).check(says != "", says)
	}
}

func TestAnArchiveThatIsReplacedDuringARestoreIsNotRead(t *testing.T) {
	l0, l1, _, later := week(t)
	o := outcome{t: t}
	options := o.options(l0, l1, l1)
	options.Log = func(line string) { // The note about the duplicate is logged after the chain is chosen.
		o.add(line)
		_ = os.Rename(later, l0)
	}
	_, o.err = restore.Restore(t.Context(), options, restore.Target{Dir: t.TempDir()})
	o.fails("has been replaced by another archive")
}
