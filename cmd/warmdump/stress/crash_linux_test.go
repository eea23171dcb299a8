package stress

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// killer kills a command after it has made a random number of changes in some directories. A kill after a random delay
// would mostly come at a moment when nothing is being written.
type killer struct {
	r    *rand.Rand
	dirs []string
	// changes estimates how many changes the command makes in all. Each run adjusts it.
	changes int
	kills   int
}

// runAndKill runs the command, and reports whether it was killed before its end.
func (k *killer) runAndKill(p *process) bool {
	t := p.t
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	must(t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	for _, dir := range k.dirs {
		_, err := unix.InotifyAddWatch(fd, dir, unix.IN_MODIFY|unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVED_TO|unix.IN_CLOSE_WRITE)
		must(t, err)
	}
	p.Stdout = io.Discard
	p.start()
	seen := make(chan int)
	go func(killAfter int) {
		event := make([]byte, unix.SizeofInotifyEvent+unix.NAME_MAX+1) // This holds one event with the longest name.
		n := 0
		for n < killAfter {
			size, err := events.Read(event)
			if err != nil {
				break
			}
			const nameLengthAt = 12
			for at := 0; at < size; n++ {
				at += unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(event[at+nameLengthAt:]))
			}
		}
		_ = p.Process.Kill()
		seen <- n
	}(1 + k.r.IntN(k.changes))
	err = p.wait()
	must(t, events.Close())
	n := <-seen
	if p.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		must(t, err)
		k.changes = max(n, k.changes*3/4, 1)
		return false
	}
	k.changes += 1 + k.changes/16
	k.kills++
	return true
}

// until repeats a trial until the given number of commands have been killed. On a busy machine, a short command may
// always finish first, so the number of trials is bounded too.
func (k *killer) until(t *testing.T, kills int, trial func(n int)) {
	n := 0
	for ; k.kills < kills && n < 10*kills; n++ {
		trial(n)
	}
	t.Logf("%d kills in %d trials", k.kills, n)
}

func TestKills(t *testing.T) {
	const budget = 6 * mib // The two volumes of 4 MiB do not both fit.
	size := fmt.Sprint("--cache-size=", budget)
	for seed, c := range []struct {
		name  string
		kills int
		// victim prepares the cache, and returns the command to kill.
		victim func(s *site, a, b reference, r *rand.Rand) []string
	}{
		{"fill", 400, func(s *site, a, _ reference, r *rand.Rand) []string {
			if r.IntN(2) == 0 {
				return []string{"dump", "-f", "-", "-C", "4", "--refresh", a.image}
			}
			s.run("cache", "purge", "--all")
			return []string{"dump", "-f", "-", a.image}
		}},
		{"eviction", 400, func(s *site, a, b reference, r *rand.Rand) []string {
			if r.IntN(2) == 0 {
				return []string{"dump", "-f", "-", "--cache-size", fmt.Sprint(mib + r.IntN(2*mib)), a.image}
			}
			s.run("cache", "purge", "--all")
			s.dumpAndCompare(b)
			return []string{"dump", "-f", "-", "-C", "4", a.image}
		}},
		{"purge", 200, func(s *site, _, b reference, _ *rand.Rand) []string {
			s.dumpAndCompare(b)
			return []string{"cache", "purge", "--all"}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, r := newSite(t), seeded(seed)
			fs := mixedVolume(t, 1, 4)
			a, b := s.reference(fs.Path), s.reference(mixedVolume(t, 2, 4).Path)
			s.dumpAndCompare(a, size)
			k := killer{r: seeded(seed), dirs: []string{s.cache}, changes: 10}
			k.until(t, testenv.Scale(c.kills/50, c.kills), func(n int) {
				if n%40 == 5 {
					workload.Churn(fs, r)
					a = s.reference(a.image)
				}
				k.runAndKill(s.command(c.victim(s, a, b, r)...))
				if used := s.cacheBytes(""); used > budget {
					t.Fatalf("trial %d left %d bytes", n, used)
				}
				if c.name != "fill" {
					s.dumpAndCompare(b, size)
				}
				if lines := s.dumpAndCompare(a, size).cacheLines(); len(lines) > 0 {
					t.Errorf("trial %d: the kill was reported as damage: %q", n, lines)
				}
			})
			s.run("cache", "verify")
			if o := s.dumpAndCompare(a); o.hitRate() < 0.3 {
				t.Errorf("the hit rate at the end is %.2f", o.hitRate())
			}
		})
	}
}

// The index and the cache file differ in age if one is restored from a backup, or if its writes never reached the disk.
func TestOldFileBesideNew(t *testing.T) {
	for _, suffix := range []string{".index", ".cache"} {
		t.Run(suffix, func(t *testing.T) {
			s, r := newSite(t), seeded(1)
			fs := mixedVolume(t, 1, 4)
			s.dump(fs.Path)
			var copies [][]byte
			for night := range testenv.Scale(4, 100) {
				copies = append(copies[max(len(copies)-2, 0):], testenv.ReadFile(t, s.cacheFile(suffix)))
				workload.Churn(fs, r)
				v := s.reference(fs.Path)
				if night%4 == 3 {
					s.dumpAndCompare(v, "--refresh")
				} else {
					s.dumpAndCompare(v)
				}
				must(t, os.WriteFile(s.cacheFile(suffix), copies[r.IntN(len(copies))], 0o600))
				s.dumpAndCompare(v)
				s.dumpAndCompare(v) // The previous dump read large files from the source, so it did not repair their records.
				s.wantWarm(v, fmt.Sprint("night ", night))
			}
		})
	}
}

func TestDumpKilledLateRerunsWarm(t *testing.T) {
	s := newSite(t)
	image, _ := agedVolume(t, float64(testenv.Scale(5, 100))/100)
	v := s.reference(image)
	d := s.startDump(image, "-C", "16")
	d.advance(v.want.size / 10 * 9)
	if !testenv.Long() { // The quick test's volume is so small that it is all read before the first commit.
		testenv.Await(t, "a commit", func() bool { return s.show(image).PlainBytes > v.want.size/10*7 })
	}
	if !d.kill() {
		t.Fatal("the dump ended with its output unread")
	}
	rate := s.dumpAndCompare(v).hitRate()
	t.Logf("hit rate %.2f", rate)
	if rate < 0.5 {
		t.Error("the rerun is mostly cold")
	}
}

// readDates parses dumpdates into a map from "NAME LEVEL" to the date.
func (s *site) readDates() map[string]string {
	s.t.Helper()
	text, dates := testenv.ReadFile(s.t, s.dumpdates), map[string]string{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if len(fields) < 7 || dates[fields[0]+" "+fields[1]] != "" {
			s.t.Fatalf("a broken or repeated line, %q, in:\n%s", line, text)
		}
		dates[fields[0]+" "+fields[1]] = strings.Join(fields[2:7], " ")
	}
	return dates
}

func TestKillWhileRecording(t *testing.T) {
	s, r := newSite(t), seeded(1)
	fs := mixedVolume(t, 1, 0)
	var others []byte
	for i := range 200 { // The file then spans several pages.
		others = fmt.Appendf(others, "/dev/da%dp1 0 Mon Jun  1 09:00:00 2026\n", i)
	}
	must(t, os.WriteFile(s.dumpdates, others, 0o644))
	command := func(level, n int) ([]string, string) {
		date := fs.Now.Add(time.Duration(n) * time.Minute).UTC()
		return []string{"dump", fmt.Sprint("-u", level), "-U", "home", "--no-cache", "--date", date.Format(time.RFC3339), "-f", "-", fs.Path},
			date.Format("Mon Jan 2 15:04:05 2006")
	}
	first, _ := command(0, 0)
	s.run(first...)

	k := killer{r: seeded(2), dirs: []string{s.dir, s.dumpdates + ".warmdump"}, changes: 10}
	k.until(t, testenv.Scale(15, 300), func(n int) {
		level := r.IntN(4)
		args, date := command(level, 1+n)
		before := s.readDates()
		after := maps.Clone(before)
		after[fmt.Sprint("home ", level)] = date
		for higher := level + 1; higher < 4; higher++ {
			delete(after, fmt.Sprint("home ", higher))
		}
		killed := k.runAndKill(s.command(args...))
		if got := s.readDates(); !maps.Equal(got, after) && (!killed || !maps.Equal(got, before)) {
			t.Fatalf("trial %d: dumpdates is neither the old nor the new: %q", n, slices.Sorted(maps.Keys(got)))
		}
		if log := s.dump(fs.Path, "-9", "-U", "home", "--no-cache").log; strings.Contains(log, "full dump") || strings.Contains(log, "WARNING") {
			t.Fatalf("trial %d: the next incremental has no sound base:\n%s", n, log)
		}
	})
}
