package stress

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const mib = 1 << 20

// patience is how long anything may take before it is called a hang.
var patience = time.Duration(testenv.Scale(3, 15)) * time.Minute

// today stands in for the clock, so that archives can be compared. It is later than any generated volume.
const today = "2026-12-01T00:00:00Z"

// programWithClock is the program with testdata/clock.go in it.
var program, programWithClock string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "warmdump-stress")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	program, programWithClock = filepath.Join(dir, "warmdump"), filepath.Join(dir, "warmdump-with-clock")
	m.Run()
}

var build = sync.OnceValue(func() error {
	// Listing the sources is what tells go test that a cached pass is out of date.
	_ = filepath.WalkDir(testenv.Checkout(), func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" {
			return fs.SkipDir
		}
		return nil
	})
	return goBuild(program)
})

var buildWithClock = sync.OnceValue(func() error {
	overlay := programWithClock + ".json"
	if err := os.WriteFile(overlay, []byte(`{"Replace": {"../clock.go": "testdata/clock.go"}}`), 0o600); err != nil {
		return err
	}
	return goBuild(programWithClock, "-overlay", overlay)
})

func goBuild(path string, flags ...string) error {
	args := slices.Concat([]string{"build", "-race=false", "-buildvcs=false", "-o", path}, flags, []string{".."})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func longOnly(t *testing.T) {
	if !testenv.Long() {
		t.Skip("needs WARMDUMP_LONG=1")
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// site is one machine's cache directory and dumpdates.
type site struct {
	t                     *testing.T
	dir, cache, dumpdates string
	program               string
}

// newSite prefers a tmpfs for the quick tests: the cache gives up on a disk that
// is nearly full or very busy, and they must pass on such a host too.
func newSite(t *testing.T) *site {
	t.Helper()
	must(t, build())
	dir := t.TempDir()
	if testenv.Long() || mountTmpfs(t, dir, 1<<30) != nil {
		var st unix.Statfs_t
		if must(t, unix.Statfs(dir, &st)); st.Bavail < st.Blocks/8 {
			testenv.Missing(t, "a temporary directory that is an eighth free")
		}
	}
	return &site{t: t, program: program, dir: dir, cache: filepath.Join(dir, "cache"), dumpdates: filepath.Join(dir, "dumpdates")}
}

func mountTmpfs(t *testing.T, dir string, size int64) error {
	err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=0700", size))
	if err == nil {
		t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	}
	return err
}

// cacheFile returns the one file in the cache directory that has a suffix.
func (s *site) cacheFile(suffix string) string {
	s.t.Helper()
	paths := s.cacheFiles(suffix)
	if len(paths) != 1 {
		s.t.Fatalf("%d files end in %s, want one", len(paths), suffix)
	}
	return paths[0]
}

func (s *site) cacheFiles(suffix string) (paths []string) {
	entries, _ := os.ReadDir(s.cache) // there may be none yet
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), suffix) {
			paths = append(paths, filepath.Join(s.cache, e.Name()))
		}
	}
	return paths
}

// cacheBytes counts each file at the greater of its length and its allocation.
func (s *site) cacheBytes(suffix string) (total int64) {
	for _, path := range s.cacheFiles(suffix) {
		var st unix.Stat_t
		if unix.Lstat(path, &st) == nil {
			total += max(st.Size, st.Blocks*512)
		}
	}
	return total
}

// process is one run of the program.
type process struct {
	*exec.Cmd
	t      *testing.T
	stderr bytes.Buffer
}

func (s *site) command(args ...string) *process {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	p := &process{Cmd: exec.CommandContext(ctx, s.program, args...), t: s.t}
	p.Dir, p.Stderr = s.dir, &p.stderr
	p.Env = []string{"WARMDUMP_CACHE_DIR=" + s.cache, "WARMDUMP_DUMPDATES=" + s.dumpdates, "PATH_FSTAB=" + os.DevNull, "TZ=UTC", "PATH=" + os.Getenv("PATH")}
	p.Cancel = func() error { return p.Process.Signal(syscall.SIGQUIT) }
	p.WaitDelay = time.Minute
	s.t.Cleanup(func() {
		if p.Process != nil && p.ProcessState == nil {
			p.kill()
		}
		cancel()
	})
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	must(p.t, p.Start())
	return p
}

func (p *process) wait() error {
	if err := p.Wait(); err != nil {
		return fmt.Errorf("%q: %w\n%s", p.Args[1:], err, &p.stderr)
	}
	return nil
}

// kill reports whether the process was still running.
func (p *process) kill() bool {
	_ = p.Process.Kill()
	_ = p.Wait()
	return !p.ProcessState.Exited()
}

// run returns the output of a command that must succeed.
func (s *site) run(args ...string) []byte {
	s.t.Helper()
	var out bytes.Buffer
	p := s.command(args...)
	p.Stdout = &out
	must(s.t, p.start().wait())
	return out.Bytes()
}

func (s *site) show(image string) (details diskcache.Details) {
	s.t.Helper()
	must(s.t, json.Unmarshal(s.run("cache", "show", "--json", image), &details))
	return details
}

// archive stands for an archive's bytes.
type archive struct {
	size int64
	sum  xxh3.Uint128
}

// outcome is what came of a dump that exited with 0.
type outcome struct {
	archive archive
	tier.Stats
	log string
	cpu time.Duration
}

func (o outcome) hitRate() float64 {
	return float64(o.DiskHitBytes) / float64(max(o.DiskHitBytes+o.MissBytes, 1))
}

// cacheLines returns what the dump said about the cache, other than its totals.
func (o outcome) cacheLines() []string {
	return slices.DeleteFunc(strings.Split(o.log, "\n"), func(line string) bool {
		return !strings.Contains(line, "cache directory") && !strings.Contains(line, "cache file")
	})
}

// dumping is a dump that writes to a pipe, and so gets only as far as it is read.
type dumping struct {
	*process
	out   io.Reader
	sum   *xxh3.Hasher
	size  int64
	stats string
}

func (s *site) startDump(image string, flags ...string) *dumping {
	s.t.Helper()
	stats, err := os.CreateTemp(s.dir, "stats")
	must(s.t, err)
	must(s.t, stats.Close())
	d := &dumping{sum: xxh3.New(), stats: stats.Name()}
	d.process = s.command(slices.Concat([]string{"dump", "-b", "64", "-f", "-", "--date", today, "--stats", d.stats}, flags, []string{image})...)
	d.out, err = d.StdoutPipe()
	must(s.t, err)
	d.start()
	return d
}

// advance reads so many more bytes, or to the end.
func (d *dumping) advance(bytes int64) {
	n, _ := io.CopyBuffer(d.sum, io.LimitReader(d.out, bytes), make([]byte, 256<<10)) // the size and the exit status tell
	d.size += n
}

// finish may be called from any goroutine.
func (d *dumping) finish() (outcome, error) {
	d.advance(1 << 62)
	if err := d.wait(); err != nil {
		return outcome{}, err
	}
	o := outcome{archive: archive{d.size, d.sum.Sum128()}, log: d.stderr.String(), cpu: d.ProcessState.UserTime() + d.ProcessState.SystemTime()}
	stats, err := os.ReadFile(d.stats)
	if err == nil {
		err = json.Unmarshal(stats, &o.Stats)
	}
	return o, err
}

func (s *site) dump(image string, flags ...string) outcome {
	s.t.Helper()
	o, err := s.startDump(image, flags...).finish()
	must(s.t, err)
	return o
}

// subject is an image, and the archive that every dump of it must equal.
type subject struct {
	image string
	want  archive
}

func (s *site) subject(image string, flags ...string) subject {
	s.t.Helper()
	return subject{image, s.dump(image, append([]string{"--no-cache"}, flags...)...).archive}
}

func (v subject) check(o outcome, err error) error {
	if err == nil && o.archive != v.want {
		return fmt.Errorf("the archive of %s is %v, but %v with --no-cache\n%s", v.image, o.archive, v.want, o.log)
	}
	return err
}

// dumpRight dumps through the cache, and demands the bytes of --no-cache.
func (s *site) dumpRight(v subject, flags ...string) outcome {
	s.t.Helper()
	o, err := s.startDump(v.image, flags...).finish()
	must(s.t, v.check(o, err))
	return o
}

// wantWarm demands a dump that takes from the source only what is never cached.
func (s *site) wantWarm(v subject, when string) outcome {
	s.t.Helper()
	o := s.dumpRight(v)
	missed := s.show(v.image).LastRun.Missed
	if delete(missed, "never cached"); len(missed) > 0 || o.DiskHits == 0 || len(o.cacheLines()) > 0 {
		s.t.Fatalf("%s: the cache is not warm; it missed %v\n%s", when, missed, o.log)
	}
	return o
}
