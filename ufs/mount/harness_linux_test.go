package mount

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// A Go process that uses its own mount can deadlock, so a child serves each one.
const childVariable = "MOUNT_TEST_SERVER"

const timeLimit = 2 * time.Minute

type config struct {
	Source, Partition, Dir, CacheDir, Version string
	Raw, Refresh, AllowOther                  bool
}

func TestMain(m *testing.M) {
	if text := os.Getenv(childVariable); text != "" {
		if err := serveChild(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// serveChild logs to stderr, and prints its counters at exit.
func serveChild(text string) error {
	var c config
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() { // Stdin closes if the test crashes, and the mount must end then too.
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	log := func(line string) { fmt.Fprintln(os.Stderr, line) }
	cache := tier.Open(tier.Options{RAM: 64 << 20, Dir: c.CacheDir, Budget: 1 << 30, Warn: log})
	defer func() { _ = json.NewEncoder(os.Stdout).Encode(cache.Stats()) }()
	o := Options{Dir: c.Dir, Cache: cache, Refresh: c.Refresh, AllowOther: c.AllowOther, Log: log}
	if c.Raw {
		src, err := source.Open(c.Source)
		if err != nil {
			return err
		}
		return Raw(ctx, src, "test", c.Version, o)
	}
	target, err := locate.Open(ctx, locate.Request{Operand: c.Source, Partition: c.Partition})
	if err != nil {
		return err
	}
	return Tree(ctx, target, o)
}

// server is a child process that has mounted dir.
type server struct {
	t       *testing.T
	dir     string
	process *exec.Cmd
	stdout  bytes.Buffer
	stderr  *bufio.Reader
	log     string
}

func start(t *testing.T, c config) *server {
	t.Helper()
	testenv.FUSE(t)
	self, err := os.Executable()
	must(t, err)
	c.Dir = t.TempDir()
	text, err := json.Marshal(c)
	must(t, err)
	s := &server{t: t, dir: c.Dir, process: exec.Command(self)}
	s.process.Env = append(os.Environ(), childVariable+"="+string(text), "GORACE=atexit_sleep_ms=0")
	s.process.Stdout = &s.stdout
	_, err = s.process.StdinPipe()
	must(t, err)
	stderr, err := s.process.StderrPipe()
	must(t, err)
	s.stderr = bufio.NewReader(stderr)
	must(t, s.process.Start())
	t.Cleanup(func() {
		defer detach(s.dir) //nolint:errcheck // Only a child that crashed leaves a mount.
		if s.process.ProcessState == nil {
			s.stop()
		}
	})
	for !strings.Contains(s.log, "serving ") {
		line, err := s.stderr.ReadString('\n')
		if s.log += line; err != nil {
			t.Fatalf("no mount: %s", s.log)
		}
	}
	return s
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

// open opens a file of the mount until the test ends.
func (s *server) open(name string) *os.File {
	s.t.Helper()
	f, err := os.Open(s.path(name))
	must(s.t, err)
	s.t.Cleanup(func() { _ = f.Close() })
	return f
}

func (s *server) stop() tier.Stats {
	s.t.Helper()
	must(s.t, s.process.Process.Signal(syscall.SIGTERM))
	return s.wait()
}

// wait checks that the child exits cleanly and leaves no mount, and returns the child's counters.
func (s *server) wait() (stats tier.Stats) {
	s.t.Helper()
	defer time.AfterFunc(timeLimit, func() { _ = s.process.Process.Signal(syscall.SIGQUIT) }).Stop()
	rest, _ := io.ReadAll(s.stderr)
	s.log += string(rest)
	if err := s.process.Wait(); err != nil {
		s.t.Fatalf("%v: %s", err, s.log)
	}
	if deviceOf(s.dir) != deviceOf(filepath.Dir(s.dir)) {
		s.t.Error("the directory is still mounted")
	}
	must(s.t, json.Unmarshal(s.stdout.Bytes(), &stats))
	return stats
}

func (s *server) wantFile(name string, want []byte) {
	s.t.Helper()
	if got, err := os.ReadFile(s.path(name)); err != nil || !bytes.Equal(got, want) {
		s.t.Fatalf("%s: got %d bytes and %v, which are not the %d wanted", name, len(got), err, len(want))
	}
}

var must = testenv.Must

func cacheDir(t *testing.T) string { return filepath.Join(t.TempDir(), "cache") }
