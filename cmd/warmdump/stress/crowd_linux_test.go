package stress

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// lockedCacheBytes measures the cache directory under its lock, so that space that passes between two files is not
// counted twice. It returns 0 if it cannot take the lock.
func (s *site) lockedCacheBytes() int64 {
	dir, err := os.Open(s.cache)
	if err != nil {
		return 0
	}
	defer dir.Close()
	if unix.Flock(int(dir.Fd()), unix.LOCK_EX) != nil {
		return 0
	}
	return s.cacheBytes("")
}

// mount mounts an image, and returns once it is visible in dir.
func (s *site) mount(image string) (dir string, unmount func()) {
	dir = s.t.TempDir()
	p := s.command("mount", "-C", "8", image, dir).start()
	s.t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // This matters only after a failure.
	testenv.Await(s.t, "the mount", func() bool {
		var exit unix.Siginfo
		if unix.Waitid(unix.P_PID, p.Process.Pid, &exit, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && exit.Signo != 0 {
			s.t.Fatal("mount ended early:", p.wait())
		}
		var st unix.Statfs_t
		return unix.Statfs(dir, &st) == nil && st.Type == unix.FUSE_SUPER_MAGIC
	})
	return dir, func() { must(s.t, p.Process.Signal(unix.SIGTERM), p.wait()) }
}

// Eight dumps, a mount and a purge use one cache at once. Four dumps and the mount share a volume.
func TestCrowd(t *testing.T) {
	testenv.FUSE(t)
	const budget = 12 * mib // The five volumes of 4 MiB do not all fit.
	s, r := newSite(t), seeded(1)
	var volumes []*mkfs.FS
	for seed := range 5 {
		volumes = append(volumes, mixedVolume(t, seed, 4))
	}
	s.dump(volumes[0].Path, "--cache-size", fmt.Sprint(budget))
	stopWatching := watchPeak(t, s.lockedCacheBytes)

	references := make([]reference, len(volumes))
	var tree ufstest.Manifest
	for round := range testenv.Scale(2, 100) {
		if round%5 == 0 {
			for i, fs := range volumes {
				workload.Churn(fs, r)
				references[i] = s.reference(fs.Path)
			}
			tree = ufstest.ReadImage(t, volumes[0].Path)
		}
		must(t, os.WriteFile(s.dumpdates, []byte("/dev/da0p1 0 Mon Jun  1 09:00:00 2026\n"), 0o644))
		mounted, unmount := s.mount(volumes[0].Path)

		var crowd errgroup.Group
		purge := s.command("cache", "purge", "--all")
		purger := r.IntN(8)
		for i := range 8 {
			v := references[max(i-3, 0)]
			d, purgeAt := s.startDump(v.image, "-0u", "-C", fmt.Sprint(4<<r.IntN(4))), r.Int64N(v.want.size)
			crowd.Go(func() error {
				var purged error
				if d.advance(purgeAt); i == purger {
					if purged = purge.Start(); purged == nil {
						purged = purge.wait()
					}
				}
				return errors.Join(purged, v.check(d.finish()))
			})
		}
		diff := tree.Diff(ufstest.ReadTree(t, mounted))
		must(t, crowd.Wait())
		unmount()
		if diff != "" {
			t.Fatalf("round %d: the mount differs from the image:\n%s", round, diff)
		}
		if dates := s.readDates(); len(dates) != 1+len(volumes) || dates["/dev/da0p1 0"] == "" {
			t.Fatalf("round %d: dumpdates has lost a line: %q", round, dates)
		}
		s.run("cache", "verify")
	}
	peak := stopWatching()
	t.Logf("the directory peaked at %.1f%% of its budget", 100*float64(peak)/budget)
	if peak == 0 || peak > budget {
		t.Error("the budget was not kept, or nothing was measured")
	}
}
