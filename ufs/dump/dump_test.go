package dump_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

func TestIncrementalsTakeWhatChangedAndTheWayToIt(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.night(0).Quiet()
	s.At("home/ann/old/diary").Append([]byte("more"))
	s.At("etc/rc").Access()
	diary := []string{"home", "home/ann", "home/ann/old", "home/ann/old/diary"}
	s.holds(s.night(1), diary...)
	s.At("etc/motd").Chtimes(start.AddDate(-9, 0, 0), start.AddDate(-9, 0, 0))
	s.holds(s.night(2), "etc", "etc/motd")
	s.holds(s.night(3))
	s.bothRestore(s.tree())
	s.holds(s.night(1), append(diary, "etc", "etc/motd")...)
}

func TestTheEstimateIsClose(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.WriteFile("large", noise(9, 2<<20))
	s.WriteFile("left out", noise(9, 1<<20)).Chflags(ufs.FlagNoDump)
	for _, level := range []int{0, 1} {
		s.At("left out").Append([]byte("more"))
		if r := s.night(level); r.Estimate < r.Records-20 || r.Estimate > r.Records+20 {
			t.Errorf("level %d: %d records were estimated at %d", level, r.Records, r.Estimate)
		}
	}
}

func TestTheDumpDate(t *testing.T) {
	changed := start.Add(48 * time.Hour)
	taken := changed.Add(3 * time.Hour)
	for name, c := range map[string]struct {
		prepare func(site)
		want    time.Time
	}{
		"the newest ctime": {func(site) {}, changed},
		"the last write":   {func(s site) { s.LastWrite = changed.Add(-time.Hour) }, changed.Add(-time.Hour)},
		"unclean":          {func(s site) { s.Unclean = true }, changed.Add(-5 * time.Minute)},
		"never below 1":    {func(s site) { s.Unclean, s.LastWrite = true, time.Unix(9, 0) }, time.Unix(1, 0)},
		"mounted here":     {func(s site) { s.Located = func(t *locate.Target) { t.Writable, t.Taken = true, taken } }, taken},
		"a snapshot":       {func(s site) { s.Located = func(t *locate.Target) { t.Taken = taken } }, taken},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, mkfs.Options{})
			s.Now = changed
			s.At("etc/rc").Chmod(0o600)
			s.Advance(time.Hour)
			c.prepare(s)
			s.Sync()
			for level := range 2 {
				if r := s.Dump(s.Path, level); !r.Date.Equal(c.want) {
					t.Errorf("level %d is dated %v, not %v", level, r.Date.UTC(), c.want)
				}
			}
		})
	}
}

func TestTheDumpDateLiesBetweenTheBaseAndNow(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	base := s.night(0)
	s.Unclean = true
	s.Sync()
	if r := s.Dump(s.Path, 1); !r.Date.Equal(base.Date) {
		t.Errorf("dated %v, after a base of %v", r.Date, base.Date)
	}
	s.Now = time.Now().AddDate(5, 0, 0)
	s.evening()
	if r := s.Try(s.Path, 0).Loses(0); r.Date.After(time.Now()) {
		t.Errorf("dated %v", r.Date)
	}
}

func TestAChangeBetweenASnapshotAndItsDumpIsInTheNextIncremental(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.evening()
	snapshot := dumptest.Copy(t, s.Path, s.Path+".snapshot")
	s.At("etc/rc").Append([]byte("while the snapshot waits"))
	must(t, os.Remove(s.Dump(snapshot, 0).Census)) // The date alone must be enough.
	s.holds(s.night(1), "etc", "etc/rc")
	s.Restores(s.tree())
}

func TestAChangeInTheSecondOfTheDumpIsInTheNextIncremental(t *testing.T) {
	s := newSite(t, mkfs.Options{WholeSeconds: true})
	s.Tick = 0
	s.Sync()
	s.Dump(s.Path, 0)
	s.At("etc/rc").WriteAt([]byte("in the same second"), 0)
	s.night(1)
	s.Restores(s.tree())
}

func TestABaseThatDoesNotFitIsNotUsed(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*mkfs.FS)
		says   string
	}{
		"rolled back": {func(*mkfs.FS) {}, "rolled back since"},
		"rolled back, then changed": {func(v *mkfs.FS) {
			v.Advance(100 * time.Hour)
			v.WriteFile("home/new", nil)
		}, "rolled back or replaced since"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, mkfs.Options{})
			s.night(0)
			old, err := mkfs.Open(dumptest.Copy(t, s.Path, s.Path+".old"), mkfs.Options{})
			must(t, err)
			s.At("etc/rc").Append([]byte("undone later"))
			s.night(1)
			c.change(old)
			must(t, old.Close())
			if r := s.Dump(old.Path, 2).Says(c.says, "this will be a full dump"); !r.Base.IsZero() {
				t.Errorf("it builds on %v", r.Base)
			}
			s.Restores(ufstest.ReadImage(t, old.Path))
		})
	}
}

func TestAnotherVolumeUnderTheNameGetsAFullDump(t *testing.T) {
	for id, says := range map[uint32]string{1: "it was of another volume", 2: "rolled back or replaced since"} {
		s, other := newSite(t, mkfs.Options{ID: [2]uint32{2, 2}}), newSite(t, mkfs.Options{ID: [2]uint32{id, id}})
		s.night(0)
		other.WriteFile("etc/only here", noise(9, 100))
		other.Advance(48 * time.Hour)
		other.evening()
		s.Dump(other.Path, 1).Says(says)
		s.Restores(other.tree())
	}
}

func TestADamagedCensusMeansAFullDump(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	base := s.night(0)
	census := testenv.ReadFile(t, base.Census)
	flipped := bytes.Clone(census)
	flipped[len(census)/2] ^= 1
	for _, damaged := range [][]byte{flipped, census[:len(census)-1], nil} {
		must(t, os.WriteFile(base.Census, damaged, 0o600))
		s.night(1).Says("its census is damaged", "this will be a full dump")
		s.Restores(s.tree())
	}
}

func TestAnInodeThatReachedTheDiskLateIsInTheNextIncremental(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.evening()
	s.Located = func(t *locate.Target) { t.Writable, t.Taken = true, s.Now }
	base := s.Dump(s.Path, 0)
	s.Advance(-time.Minute)
	s.At("etc/rc").Append([]byte("still in memory at the dump"))
	r := s.night(1)
	s.holds(r, "etc", "etc/rc")
	if !r.Base.Equal(base.Date) {
		t.Errorf("the base was refused:\n%s", r.Log)
	}
}

func TestAFileThatWasNotWholeIsInTheNextIncremental(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.evening()
	runs, _ := s.At("etc").Map()
	sound := ufstest.OpenImage(t, s.Path).Read(runs[0].Extent)
	s.Patch(runs[0].Offset, make([]byte, 512))
	s.Dump(s.Path, 0).Loses(1)
	s.Patch(runs[0].Offset, sound)
	s.night(1).Loses(0)
	s.Restores(s.tree())
}

func TestSnapshotFilesAreEmptyAndJournalsWhole(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	snapshot := s.Mkdir(".snap").WriteFile("hourly", noise(8, 500_000)).Chflags(ufs.FlagSnapshot | ufs.FlagArchived)
	journal := s.WriteFile(".sujournal", noise(9, 50_000)).Chflags(ufs.FlagNoDump)
	files := s.night(0).Quiet().Files()
	if f := files[snapshot.Ino]; f.Size != 0 || len(f.Data) != 0 || f.Flags != ufs.FlagArchived {
		t.Errorf("the snapshot has size %d and flags %#x", f.Size, f.Flags)
	}
	if !bytes.Equal(files[journal.Ino].Data, noise(9, 50_000)) {
		t.Error("the journal is not whole")
	}
}

func TestWhiteoutsAreEntriesWithoutAnInode(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.Whiteout("etc/hidden")
	s.night(0).Quiet()
	files := s.Dump(s.Path, 0).Quiet().Files() // The cached directory must agree with the link counts too.
	var found bool
	for e, err := range s.Super.DirFormat().Entries(files[s.At("etc").Ino].Data) {
		must(t, err)
		found = found || string(e.Name) == "hidden" && e.Ino == ufs.WhiteoutIno
	}
	if _, dumped := files[ufs.WhiteoutIno]; dumped || !found {
		t.Errorf("inode 1 is dumped: %v; the entry is there: %v", dumped, found)
	}
}

func TestEveryDirectoryFormatSuitsTheStockRestore(t *testing.T) {
	for name, o := range map[string]mkfs.Options{
		"old":             {Version: 1, Old: true},
		"old, big-endian": {Version: 1, Old: true, Order: binary.BigEndian},
		"Darwin":          {Version: 1, Darwin: true, Order: binary.BigEndian},
		"big-endian":      {Order: binary.BigEndian, BlockSize: 4096},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, o)
			for level := range 2 {
				for i := range 40 {
					s.WriteFile(fmt.Sprint("etc/", strings.Repeat("n", 6*i), level), []byte{byte(i)})
				}
				s.night(level).Quiet()
			}
			s.bothRestore(s.tree())
		})
	}
}

func TestADeviceWithLargeSectors(t *testing.T) {
	s := newSite(t, mkfs.Options{Version: 1, BlockSize: 4096, FragSize: 512})
	s.WriteFile("mapped", noise(9, 100_001))
	s.Clock = time.Now()
	fromImage := testenv.ReadFile(t, s.night(0).Archive)
	s.Refresh = true
	device := dumptest.Device(t, s.Path)
	s.Dump(device, 0).Cold()
	s.Refresh = false
	fromDevice := testenv.ReadFile(t, s.Dump(device, 0).Quiet().Warm(100_001).Archive)
	if !bytes.Equal(fromImage, fromDevice) {
		t.Error("the device gives another archive than its image")
	}
}
