package dump_test

import (
	"slices"
	"testing"

	"warmdump/ufs"
	"warmdump/ufs/ufstest/mkfs"
)

// withNoDump has the nodump directory tmp, saved at level 0, with tmp/junk and tmp/sub/deep.
func withNoDump(t *testing.T) site {
	s := newSite(t, mkfs.Options{Generations: true})
	s.Group = 0
	s.MkdirAll("tmp/sub").WriteFile("deep", noise(8, 100))
	s.WriteFile("tmp/junk", noise(9, 100))
	s.At("tmp").Chflags(ufs.FlagNoDump)
	s.night(0)
	return s
}

func TestNoDumpIsHonouredFromItsLevel(t *testing.T) {
	s := withNoDump(t)
	s.At("etc/rc").Chflags(ufs.FlagNoDump)
	s.Link("tmp/junk", "etc/linked")
	ordinary := []string{"etc", "etc/motd", "home", "home/ann", "home/ann/letter", "home/ann/old", "home/ann/old/diary"}
	s.holds(s.night(0), slices.Concat(ordinary, []string{"etc/rc", "etc/linked", "tmp", "tmp/junk", "tmp/sub", "tmp/sub/deep"})...)

	s.At("tmp/sub/deep").Append([]byte("more"))
	s.At("etc/rc").Append([]byte("more"))
	s.holds(s.night(1))
	s.HonourNoDump = 2
	s.holds(s.night(1), "etc", "etc/rc", "tmp", "tmp/sub", "tmp/sub/deep")
	s.HonourNoDump = 0
	s.holds(s.night(0), ordinary...)
}

func TestANoDumpDirectorySavedAtLevel0SurvivesLevel1(t *testing.T) {
	s := withNoDump(t)
	then := s.tree()
	s.At("tmp/junk").Append([]byte("more"))
	s.WriteFile("tmp/sub/new", nil)
	s.At("etc/rc").Append([]byte("more"))
	s.night(1).Quiet()
	s.bothRestore(keeping(s.tree(), then, "tmp"))
}

func TestNamesInASavedNoDumpDirectoryDoNotPassToOtherFiles(t *testing.T) {
	s := withNoDump(t)
	then, junk := s.tree(), s.At("tmp/junk").Ino
	s.Remove("tmp/junk")
	if s.WriteFile("etc/secret", noise(10, 100)).Ino != junk {
		t.Fatal("the inode was not reused")
	}
	s.Remove("tmp/sub/deep")
	s.night(1)
	s.bothRestore(keeping(s.tree(), then.Without(below("tmp/junk", "tmp/sub/deep")), "tmp"))
}

func TestWhatLeavesANoDumpDirectoryIsDumped(t *testing.T) {
	s := withNoDump(t)
	s.HonourNoDump = 0
	s.night(0)
	s.night(1)
	s.Rename("tmp/sub", "etc/sub")
	s.holds(s.night(2), "etc", "etc/sub", "etc/sub/deep")
	s.At("tmp").Chflags(0)
	s.holds(s.night(3), "tmp", "tmp/junk")
	s.bothRestore(s.tree())
}

func TestADirectoryMovedUnderNoDumpAndBack(t *testing.T) {
	s := withNoDump(t)
	then := s.tree()
	s.Rename("home/ann", "tmp/ann")
	inUse := s.night(1).Reader().InUse
	for path, want := range map[string]bool{"tmp": true, "tmp/sub": true, "tmp/ann": false, "tmp/ann/old": false} {
		if inUse.Has(s.At(path).Ino) != want {
			t.Errorf("%s is in the map of inodes in use: %v", path, !want)
		}
	}
	s.bothRestore(keeping(s.tree(), then, "tmp"))
	s.night(2)
	s.Rename("tmp/ann", "etc/ann")
	s.night(3)
	s.bothRestore(keeping(s.tree(), then, "tmp"))
}

func TestADirectorysNumberReusedUnderNoDump(t *testing.T) {
	s := withNoDump(t)
	then, old := s.tree(), s.At("home/ann/old").Ino
	s.Group = int(old) / s.Super.InodesPerGroup
	s.Remove("home/ann/old")
	if s.WriteFile("tmp/new", nil).Ino != old {
		t.Fatal("the inode was not reused")
	}
	if s.night(1).Reader().InUse.Has(old) {
		t.Error("the deleted directory is still in use")
	}
	s.bothRestore(keeping(s.tree(), then, "tmp"))
}

func TestANoDumpFileOnAReusedNumberIsHollow(t *testing.T) {
	for _, o := range []mkfs.Options{{Version: 1, Generations: true}, {Version: 2}} {
		s := newSite(t, o)
		s.night(0)
		secret := s.At("etc/rc").Ino
		s.Remove("etc/rc")
		if s.WriteFile("etc/core", noise(9, 1<<20)).Chflags(ufs.FlagNoDump).Ino != secret {
			t.Fatal("the inode was not reused")
		}
		r := s.night(1)
		if f, ok := r.Files()[secret]; !ok || f.Size != 0 || r.MissBytes >= 1<<20 {
			t.Errorf("in the archive: %v, with %d bytes; %d bytes were read", ok, len(f.Data), r.MissBytes)
		}
		if _, err := s.Salvages(s.tree(), "./etc/core"); err != nil {
			t.Error(err)
		}
		s.At("etc/core").Chflags(0)
		s.night(2)
		s.bothRestore(s.tree())
	}
}
