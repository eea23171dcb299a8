package stress

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// The cache and the archive share a disk that is too small for both, and the dump must still succeed.
func TestTheCacheGivesWayToTheArchive(t *testing.T) {
	image, other := mixedVolume(t, 1, 40).Path, mixedVolume(t, 2, 40).Path
	for name, c := range map[string]struct {
		flags []string
		// keeps says that dump can estimate the archive's size, and must keep the part of the cache that fits beside it.
		keeps bool
	}{
		"a file":            {[]string{"-f", "ARCHIVE"}, true},
		"compressed":        {[]string{"-f", "ARCHIVE", "--compress", "zstd"}, false},
		"a command":         {[]string{"-P", "cat >ARCHIVE"}, false},
		"without the cache": {[]string{"-f", "ARCHIVE", "--no-cache"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			archive, args := filepath.Join(s.cacheOnSmallDisk(64*mib), "archive"), []string{"dump", "-C", "8", image}
			for _, flag := range c.flags {
				args = append(args, strings.Replace(flag, "ARCHIVE", archive, 1))
			}
			for _, before := range []string{"", image, other} { // The cache is empty, warm, or holds another volume.
				if before != "" {
					s.dump(before)
				}
				s.run(args...)
				s.run("verify", archive)
				must(t, os.Remove(archive))
				if c.keeps && before == "" && s.cacheBytes(".cache") < 4*mib {
					t.Errorf("the cache has kept %d bytes", s.cacheBytes(".cache"))
				}
			}
		})
	}
}

func TestASetStaysWholeIfOneNameCannotBeReplaced(t *testing.T) {
	s, fs := newSite(t), mixedVolume(t, 1, 3)
	args := []string{"dump", "-0u", "-B", "2000", "-f", "a,b,c,d", fs.Path}
	s.run(args...)
	before, dates := s.run("verify", "a", "b"), s.readDates()
	b := filepath.Join(s.dir, "b")
	if err := unix.Mount(b, b, "", unix.MS_BIND, ""); err != nil {
		testenv.Missing(t, "to bind a file: "+err.Error())
	}
	defer func() { must(t, unix.Unmount(b, 0)) }()
	workload.Churn(fs, seeded(1))
	if p := s.command(args...); p.start().wait() == nil || p.ProcessState.ExitCode() != 3 {
		t.Errorf("exit status %d", p.ProcessState.ExitCode())
	}
	if after := s.run("verify", "a", "b"); string(after) != string(before) || fmt.Sprint(s.readDates()) != fmt.Sprint(dates) {
		t.Errorf("the set was %s and is %s", before, after)
	}
}

// Two dumps write to one name at once. dumpdates must describe the archive that ends up with the name.
func TestTwoDumpsToOneName(t *testing.T) {
	s, fs := newSite(t), mixedVolume(t, 1, 0)
	monday := dumptest.Copy(t, fs.Path, filepath.Join(s.dir, "monday.img"))
	workload.Churn(fs, seeded(1))
	tuesday := dumptest.Copy(t, fs.Path, filepath.Join(s.dir, "tuesday.img"))
	workload.Churn(fs, seeded(2))
	for range testenv.Scale(15, 500) {
		a := s.command("dump", "-0u", "-U", "home", "--no-cache", "-f", "l0", monday).start()
		b := s.command("dump", "-0u", "-U", "home", "--no-cache", "-f", "l0", tuesday).start()
		must(t, a.wait(), b.wait())
		s.run("dump", "-1", "-U", "home", "--no-cache", "-f", "l1", fs.Path)
		s.run("verify", "--source", fs.Path, "l0", "l1")
	}
}

// TestKillWhilePublishing kills dumps that replace a set of volumes. After the next
// dump to that directory, the set is the old or the new, and the chain goes on.
func TestKillWhilePublishing(t *testing.T) {
	s, fs := newSite(t), mixedVolume(t, 1, 1)
	backups := filepath.Join(s.dir, "backup")
	must(t, os.Mkdir(backups, 0o700))
	full := []string{"dump", "-0u", "--no-cache", "-B", "700", "-f", "backup/a,backup/b,backup/c,backup/d,backup/e", fs.Path}
	s.run(full...)
	k := killer{r: seeded(2), dirs: []string{backups, s.dumpdates + ".warmdump"}, changes: 40}
	k.until(t, testenv.Scale(25, 1000), func(n int) {
		fs.WriteFile("night", fmt.Append(nil, n))
		settle(fs)
		k.runAndKill(s.command(full...))
		s.run("dump", "-1u", "--no-cache", "-f", "backup/next", fs.Path)
		if hidden := glob(backups, ".*"); len(hidden) > 0 {
			t.Fatalf("trial %d: left behind: %q", n, hidden)
		}
		s.run(append([]string{"verify", "--source", fs.Path}, glob(backups, "*")...)...)
	})
}
