package dump_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

const secret = "SECRET.."

func secrets(size int) []byte { return bytes.Repeat([]byte(secret), size/len(secret)) }

func mounted(t *locate.Target) { t.Writable = true }

// busySite has a file that is longer than the dump can read ahead, and small ones after it.
func busySite(t *testing.T) site {
	s := newSite(t, mkfs.Options{Size: 64 << 20, Groups: 1, BlockSize: 8192, Generations: true})
	s.Cache = tier.Options{RAM: tier.MinRAM}
	s.WriteFile("long", noise(9, 16<<20))
	for i := range 4 {
		s.WriteFile(fmt.Sprint("small", i), noise(10, 5000))
	}
	s.evening()
	return s
}

// midway changes the volume once the dump has written its first MiB.
func (s site) midway(change func()) {
	done := false
	s.Writing = func(written int64) {
		if written > 1<<20 && !done {
			done = true
			change()
			s.Sync()
		}
	}
}

// fillWithSecrets gives every free block to a new file.
func (s site) fillWithSecrets() { s.WriteFile("secrets", secrets(int(s.Free())*9/10)) }

func TestAFileThatChangesAsItIsReadGetsNoOtherFilesBytes(t *testing.T) {
	whole := func(s site) ufstest.Manifest { return s.tree().Without(below("secrets", "new")) }
	for name, c := range map[string]struct {
		change func(site)
		// inexact names a file whose restored contents mix two moments.
		inexact, restoreSays string
	}{
		"deleted":                 {func(s site) { s.Remove("long") }, "", "deleted while the dump ran, and left out: ./long"},
		"deleted before its turn": {func(s site) { s.Remove("small1") }, "", "left out: ./small1"},
		"replaced by another":     {func(s site) { s.reuse("small1", "new").WriteAt(secrets(5000), 0) }, "", "left out: ./small1"},
		"cut ahead of the dump":   {func(s site) { s.At("long").Truncate(12<<20 + 77) }, "", "truncated while the dump read it: ./long"},
		"cut behind the dump":     {func(s site) { s.At("long").Truncate(0) }, "./long", "truncated while the dump read it: ./long"},
		"cut before its turn":     {func(s site) { s.At("small1").Truncate(100) }, "", ""},
		"given a hole":            {func(s site) { s.At("long").Truncate(12 << 20).Truncate(16 << 20) }, "", ""},
		"written again, in new places": {func(s site) {
			s.At("small1").Truncate(0)
			s.WriteFile("new", secrets(5000))
			s.WriteFile("small1", noise(11, 5000))
		}, "", ""},
		"overwritten in place": {func(s site) { s.At("long").WriteAt(noise(11, 5000), 15<<20) }, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := busySite(t)
			s.Located = mounted
			s.midway(func() {
				// A header may have either time, so the changes leave them as they were.
				before := map[string]ufs.Attr{".": s.Stat(), "long": s.At("long").Stat(), "small1": s.At("small1").Stat()}
				c.change(s)
				s.fillWithSecrets()
				for path, attr := range before {
					if node, ok := s.Lookup(path); ok {
						node.Chtimes(attr.Atime.Time(), attr.Mtime.Time())
					}
				}
			})
			r := s.Try(s.Path, 0).Loses(0).Says("changed during the dump")
			if archive, _ := os.ReadFile(r.Archive); bytes.Contains(archive, []byte(secret)) {
				t.Error("the archive has another file's bytes")
			}
			if r.Changed != 3 { // These are the three whose times were put back.
				t.Errorf("%d files are counted as changed:\n%s", r.Changed, r.Log)
			}
			s.Record(r, 0)
			want := whole(s)
			if log, err := s.Salvages(want, "./clock", cmp.Or(c.inexact, "./clock")); err != nil || !strings.Contains(log, c.restoreSays) {
				t.Errorf("restoring: %v\n%s", err, log)
			}
			s.stockRestore()

			s.Writing = nil
			s.night(1).Quiet()
			s.Restores(s.tree())
		})
	}
}

func TestAGrowingFileIsDumpedUpToItsOldLength(t *testing.T) {
	s := busySite(t)
	s.Located = mounted
	s.midway(func() {
		s.At("small1").Append(noise(11, 50_000)) // This moves its fragments.
		s.At("long").Append(noise(11, 50_000))
		s.fillWithSecrets()
	})
	files := s.Try(s.Path, 0).Loses(0).Files()
	if !bytes.Equal(files[s.At("long").Ino].Data, noise(9, 16<<20)) || !bytes.HasPrefix(files[s.At("small1").Ino].Data, noise(10, 5000)) {
		t.Error("a file that only grew has lost bytes")
	}
}

func TestWithoutGenerationNumbersAChangedFileIsDamage(t *testing.T) {
	s := newSite(t, mkfs.Options{Size: 64 << 20, Groups: 1, Version: 1})
	s.Cache, s.Located = tier.Options{RAM: tier.MinRAM}, mounted
	s.WriteFile("long", noise(9, 16<<20))
	s.WriteFile("small", noise(10, 5000))
	s.evening()
	s.midway(func() { s.reuse("small", "new").WriteAt(secrets(5000), 0) })
	r := s.Try(s.Path, 0).Loses(1).Says("no generation numbers")
	if archive, _ := os.ReadFile(r.Archive); bytes.Contains(archive, []byte(secret)) {
		t.Error("the archive has another file's bytes")
	}
}

func TestANewNameNeverGetsADeletedFileFromTheBase(t *testing.T) {
	s := newSite(t, mkfs.Options{Generations: true})
	s.Located = mounted
	s.night(0)
	s.At("etc/motd").Append([]byte("so that etc is dumped"))
	s.evening()
	s.Prepared = func() {
		s.reuse("etc/rc", "etc/public")
		s.Sync()
	}
	s.Record(s.Try(s.Path, 1).Loses(0), 1)
	s.Prepared = nil
	if log, err := s.Salvages(s.tree().Without(below("etc/public")), "./clock"); err != nil {
		t.Errorf("restoring: %v\n%s", err, log)
	}
	s.night(2)
	s.bothRestore(s.tree())
}

func TestASourceThatShouldBeAtRestMustNotChange(t *testing.T) {
	write := func(s site) { s.At("small1").WriteAt(secrets(8), 0); s.Advance(time.Hour); s.Sync() }
	keepingTimes := func(change func(site)) func(site) {
		return func(s site) {
			info, err := os.Stat(s.Path)
			must(s.t, err)
			change(s)
			must(s.t, os.Chtimes(s.Path, time.Time{}, info.ModTime()))
		}
	}
	asSnapshot := func(s site) string {
		s.Located = func(t *locate.Target) { t.Taken = s.Now }
		return s.Path
	}
	asImage := func(s site) string { return s.Path }
	for name, c := range map[string]struct {
		source func(site) string
		change func(site)
		fails  bool
	}{
		"an image":                    {asImage, write, true},
		"an image of a running guest": {func(s site) string { s.Unclean = true; s.Sync(); return s.Path }, write, true},
		"data alone":                  {asImage, func(s site) { s.Patch(s.dataAt("small1"), secrets(8)) }, true},
		"with its time put back":      {asImage, keepingTimes(write), true},
		"an inode alone":              {asImage, keepingTimes(func(s site) { s.Patch(s.At("small1").InodeOffset()+4, []byte{7}) }), true},
		"a snapshot":                  {asSnapshot, write, true},
		"a device":                    {func(s site) string { return dumptest.Device(s.t, s.Path) }, write, true},
		"an image's name and mode":    {asImage, func(s site) { must(s.t, errors.Join(os.Link(s.Path, s.Path+"2"), os.Chmod(s.Path, 0o640))) }, false},
		"a snapshot's own time":       {asSnapshot, func(s site) { must(s.t, os.Chtimes(s.Path, start, start)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := busySite(t)
			source, done := c.source(s), false
			s.Writing = func(int64) {
				if !done {
					done = true
					c.change(s)
				}
			}
			r := s.Try(source, 0)
			if errors.Is(r.Err, volume.ErrNotAtRest) != c.fails || !c.fails && r.Err != nil {
				t.Fatalf("got %v", r.Err)
			}
			s.Record(r, 0)
			if c.fails {
				s.restoreFails(nil, "cut off", ".")
			}
		})
	}
}
