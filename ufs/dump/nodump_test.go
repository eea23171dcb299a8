package dump_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

// withNoDump returns a site after its level 0, with the files tmp/junk and tmp/sub/deep in the nodump directory tmp.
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

func TestANoDumpDirectoryMovedOutOfAnotherHasOneName(t *testing.T) {
	s := withNoDump(t)
	s.At("tmp/sub").Chflags(ufs.FlagNoDump)
	s.night(0)
	tmp := s.At("tmp").Stat()
	s.Rename("tmp/sub", "etc/sub")
	s.At("tmp").Chtimes(tmp.Atime.Time(), tmp.Mtime.Time()) // Its older copy has these times.
	s.night(1)
	s.bothRestore(s.tree())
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

func TestALeftOutFileNeverGetsItsNumbersOldContents(t *testing.T) {
	volumes := map[string]mkfs.Options{
		"generations": {Version: 1, Generations: true}, "birth times": {Version: 2}, "neither": {Version: 1},
	}
	// Each creates etc/new with the inode number of a deleted file or directory, and puts it under nodump.
	ways := map[string]func(site){
		"flagged": func(s site) { s.reuse("etc/rc", "etc/new").Chflags(ufs.FlagNoDump) },
		"flagged, with old times": func(s site) {
			s.reuse("etc/rc", "etc/new").Chflags(ufs.FlagNoDump).Chtimes(start.AddDate(-9, 0, 0), start.AddDate(-9, 0, 0))
		},
		"linked into a nodump directory": func(s site) { s.reuse("etc/rc", "etc/new"); s.Link("etc/new", "tmp/link") },
		"on a directory's number":        func(s site) { s.reuse("etc/dir", "etc/new").Chflags(ufs.FlagNoDump) },
		"a directory on a file's number": func(s site) {
			s.reuse("etc/rc", "etc/new")
			s.Remove("etc/new")
			s.Mkdir("etc/new").Chflags(ufs.FlagNoDump).WriteFile("inside", nil)
		},
	}
	for volume, o := range volumes {
		for way, hide := range ways {
			for _, census := range []bool{true, false} {
				t.Run(fmt.Sprint(volume, ", ", way, ", census ", census), func(t *testing.T) {
					s := newSite(t, o)
					s.Mkdir("etc/dir").WriteFile("inside", noise(7, 100))
					s.Mkdir("tmp").Chflags(ufs.FlagNoDump)
					if base := s.night(0); !census {
						must(t, os.Remove(base.Census))
					}
					hide(s)
					for level := 1; level <= 2; level++ {
						s.night(level).Quiet()
						want := s.tree().Without(below("etc/new", "tmp"))
						if log, err := s.Salvages(want, "./tmp"); err != nil || !strings.Contains(log, "nodump flag") {
							t.Errorf("restoring: %v\n%s", err, log)
						}
						if slices.ContainsFunc(s.stockRestore(), below("etc/new")) {
							t.Error("the stock restore gives it the old file's contents")
						}
					}
					s.At("etc/new").Chflags(0)
					s.At("tmp").Chflags(0)
					s.night(3)
					s.bothRestore(s.tree())
				})
			}
		}
	}
}

func TestAChangedNoDumpFileKeepsItsOwnOldCopy(t *testing.T) {
	for _, census := range []bool{true, false} {
		s := newSite(t, mkfs.Options{Generations: true})
		s.At("etc/rc").Chflags(ufs.FlagNoDump)
		base, then := s.night(0), s.tree()
		s.At("etc/rc").Append([]byte("more"))
		if census { // Without a census, only an unchanged directory shows that it is the same file.
			s.WriteFile("etc/other", nil)
		} else {
			must(t, os.Remove(base.Census))
		}
		s.night(1)
		s.bothRestore(keeping(s.tree(), then, "etc/rc"))
	}
}

func TestAFileThatNoArchiveHasFailsTheRestore(t *testing.T) {
	s := newSite(t, mkfs.Options{})
	s.HonourNoDump = 0
	s.At("etc").Chflags(ufs.FlagNoDump)
	must(t, os.Remove(s.night(0).Census)) // The stock dump leaves no census either.
	s.At("etc").Chflags(0)
	s.night(1)
	s.restoreFails(s.tree().Without(below("etc/rc", "etc/motd")), "in none of the archives")
}
