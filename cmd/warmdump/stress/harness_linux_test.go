package stress

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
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

// today is given as --date, so that archives can be compared. It is later than any generated volume.
const today = "2026-12-01T00:00:00Z"

// These are the paths of the built program, without and with testdata/clock.go.
var program, programWithClock string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "warmdump-stress")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	program, programWithClock = filepath.Join(dir, "warmdump"), filepath.Join(dir, "warmdump-with-clock")
	m.Run()
}

var build = sync.OnceValue(func() error {
	// go test tracks the directories that a test lists, so this makes it discard a cached result when a source changes.
	_ = filepath.WalkDir(testenv.Checkout(), func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" {
			return fs.SkipDir
		}
		return nil
	})
	return testenv.Build(context.Background(), "warmdump", program)
})

var buildWithClock = sync.OnceValue(func() error {
	overlay := programWithClock + ".json"
	const addClock = `{"Replace": {"cmd/warmdump/clock.go": "cmd/warmdump/stress/testdata/clock.go"}}`
	if err := os.WriteFile(overlay, []byte(addClock), 0o600); err != nil {
		return err
	}
	return testenv.Build(context.Background(), "warmdump", programWithClock, "-overlay", overlay)
})

var must = testenv.Must

func longOnly(t *testing.T) {
	if !testenv.Long() {
		t.Skip("needs WARMDUMP_LONG=1")
	}
}

// watchPeak calls measure every 2 ms, until the test ends or stop is called. The result of stop is the largest value.
func watchPeak(t *testing.T, measure func() int64) (stop func() int64) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan int64, 1)
	go func() {
		var peak int64
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			peak = max(peak, measure())
		}
		result <- peak
	}()
	return func() int64 {
		cancel()
		return <-result
	}
}

// site is one machine's cache directory and dumpdates.
type site struct {
	t                     *testing.T
	dir, cache, dumpdates string
	program               string
}

// newSite prefers a tmpfs for the quick tests. The cache stops using a disk that is nearly full or very busy, and
// they must pass on such a host too.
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

// cacheOnSmallDisk moves the cache to a new file system of the given size, and returns that file system's path.
func (s *site) cacheOnSmallDisk(size int64) (disk string) {
	disk = s.t.TempDir()
	if err := mountTmpfs(s.t, disk, size); err != nil {
		testenv.Missing(s.t, "to mount a tmpfs: "+err.Error())
	}
	s.cache = filepath.Join(disk, "cache")
	return disk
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

func (s *site) cacheFiles(suffix string) []string { return glob(s.cache, "*"+suffix) }

// glob returns the paths in dir whose names match a pattern.
func glob(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern)) // The only possible error is a malformed pattern.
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
	ctx, cancel := context.WithTimeout(context.Background(), testenv.HangTimeout)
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

// kill ends the process, and reports whether the process was still running.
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

// archive identifies an archive's bytes.
type archive struct {
	size int64
	sum  xxh3.Uint128
}

// outcome is the result of a dump that exited with 0.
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

// runningDump is a dump that writes to a pipe, so it gets only as far as the test reads.
type runningDump struct {
	*process
	out   io.Reader
	sum   *xxh3.Hasher
	size  int64
	stats string
}

func (s *site) startDump(image string, flags ...string) *runningDump {
	s.t.Helper()
	d := &runningDump{sum: xxh3.New(), stats: filepath.Join(s.t.TempDir(), "stats.json")}
	d.process = s.command(slices.Concat([]string{"dump", "-b", "64", "-f", "-", "--date", today, "--stats", d.stats}, flags, []string{image})...)
	var err error
	d.out, err = d.StdoutPipe()
	must(s.t, err)
	d.start()
	return d
}

// advance reads the given number of bytes, or to the end. A read error shows later, in the size or the exit status.
func (d *runningDump) advance(bytes int64) {
	n, _ := io.CopyBuffer(d.sum, io.LimitReader(d.out, bytes), make([]byte, 256<<10))
	d.size += n
}

// finish reads the rest of the archive, and waits for the dump to exit. It may be called from any goroutine.
func (d *runningDump) finish() (outcome, error) {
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

// reference is an image, and the archive that every dump of it must equal.
type reference struct {
	image string
	want  archive
}

func (s *site) reference(image string, flags ...string) reference {
	s.t.Helper()
	return reference{image, s.dump(image, append([]string{"--no-cache"}, flags...)...).archive}
}

func (v reference) check(o outcome, err error) error {
	if err == nil && o.archive != v.want {
		return fmt.Errorf("the archive of %s is %v, but %v with --no-cache\n%s", v.image, o.archive, v.want, o.log)
	}
	return err
}

// finishAndCompare finishes the dump, and requires the reference's archive.
func (d *runningDump) finishAndCompare(v reference) outcome {
	d.t.Helper()
	o, err := d.finish()
	must(d.t, v.check(o, err))
	return o
}

// dumpAndCompare dumps through the cache, and requires the same bytes as with --no-cache.
func (s *site) dumpAndCompare(v reference, flags ...string) outcome {
	s.t.Helper()
	return s.startDump(v.image, flags...).finishAndCompare(v)
}

// wantWarm dumps, and requires that the dump takes from the source only what is never cached.
func (s *site) wantWarm(v reference, when string) outcome {
	s.t.Helper()
	o := s.dumpAndCompare(v)
	missed := s.show(v.image).LastRun.Missed
	if delete(missed, "never cached"); len(missed) > 0 || o.DiskHits == 0 || len(o.cacheLines()) > 0 {
		s.t.Fatalf("%s: the cache is not warm; it missed %v\n%s", when, missed, o.log)
	}
	return o
}
