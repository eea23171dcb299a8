package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func succeed(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
}

// readStats reads the stats.json of a dump or a mount, whose fields are among those of a dump.
func readStats(t testing.TB, dir string) (report job.Report) {
	t.Helper()
	testenv.Must(t, json.Unmarshal(testenv.ReadFile(t, filepath.Join(dir, "stats.json")), &report))
	return report
}

// watched is a running program whose messages a test reads.
type watched struct {
	t        *testing.T
	cmd      *exec.Cmd
	messages *bufio.Reader
	seen     []byte
}

// newPipe returns a pipe that is closed at the end of the test, if not before.
func newPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	testenv.Must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// watch starts cmd, and reads its standard error. The messages end only when its children have exited too.
func watch(t *testing.T, cmd *exec.Cmd) *watched {
	r, w := newPipe(t)
	defer w.Close()
	cmd.Stderr = w
	return watchFrom(t, cmd, r)
}

// watchFrom starts cmd, and kills it if it hangs.
func watchFrom(t *testing.T, cmd *exec.Cmd, messages io.Reader) *watched {
	testenv.Must(t, cmd.Start())
	timer := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { timer.Stop() })
	return &watched{t: t, cmd: cmd, messages: bufio.NewReader(messages)}
}

func (w *watched) await(text string) {
	w.t.Helper()
	for from := len(w.seen); !bytes.HasSuffix(w.seen[from:], []byte(text)); {
		b, err := w.messages.ReadByte()
		if err != nil {
			w.t.Fatalf("no %q in:\n%s", text, w.seen)
		}
		w.seen = append(w.seen, b)
	}
}

func (w *watched) exit(want int) {
	w.t.Helper()
	rest, _ := io.ReadAll(w.messages)
	if err := w.cmd.Wait(); w.cmd.ProcessState.ExitCode() != want {
		w.t.Fatalf("got %v, want exit status %d:\n%s%s", err, want, w.seen, rest)
	}
}

// stalledDump starts a dump that has written to its output, a pipe, and cannot
// finish until the pipe is drained.
func stalledDump(t *testing.T, image string) (*watched, io.ReadCloser) {
	return awaitOutput(t, warmdump(t, t.TempDir(), "dump", "-0uf", "-", "-C4", "--stats=stats.json", image))
}

// awaitOutput starts a command, and reads the first byte that it writes to its pipe.
func awaitOutput(t *testing.T, cmd *exec.Cmd) (*watched, io.ReadCloser) {
	archive, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	w := watch(t, cmd)
	_, err = archive.Read(make([]byte, 1))
	testenv.Must(t, err)
	return w, archive
}

// aborts checks that a dump prints a message, reports an abort, and leaves only its report and its cache.
func (w *watched) aborts(message string) {
	w.t.Helper()
	w.await(message)
	w.exit(exitAborted)
	if report := readStats(w.t, w.cmd.Dir); report.Status != "aborted" || report.SourceBytes == 0 || report.Recorded {
		w.t.Errorf("report: %+v", report)
	}
	entries, err := os.ReadDir(w.cmd.Dir)
	testenv.Must(w.t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "stats.json" && name != "cache" && name != "next" {
			w.t.Errorf("%s was left behind", name)
		}
	}
}

func TestSignalAbortsDump(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if sig == syscall.SIGHUP && signal.Ignored(sig) {
			continue // The test is running under nohup, so dump would ignore the signal too.
		}
		w, _ := stalledDump(t, ufstest.Sample(t))
		testenv.Must(t, w.cmd.Process.Signal(sig))
		w.aborts(sig.String())
	}
}

func TestSignalRemovesUnfinishedFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.Must(t, syscall.Mkfifo(filepath.Join(dir, "next"), 0o600)) // Volume 2 has no reader, so the dump blocks there.
	w := watch(t, warmdump(t, dir, "dump", "-0u", "--stats=stats.json", "-B100", "-fout.dump,next", ufstest.Sample(t)))
	w.await("Closing out.dump")
	testenv.Must(t, w.cmd.Process.Signal(syscall.SIGTERM))
	w.aborts(dumpAbortedLine)
}

func TestClosedPipeAbortsDump(t *testing.T) {
	t.Parallel()
	w, archive := stalledDump(t, ufstest.Sample(t))
	testenv.Must(t, archive.Close())
	w.aborts("standard output: broken pipe")
}

func TestFullDiskAbortsDump(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("needs /dev/full")
	}
	w := watch(t, warmdump(t, t.TempDir(), "dump", "-0u", "--stats=stats.json", "-f/dev/full", ufstest.Sample(t)))
	w.aborts("no space left")
}

func TestSignalPrintsProgress(t *testing.T) {
	t.Parallel()
	w, archive := stalledDump(t, ufstest.Sample(t))
	testenv.Must(t, w.cmd.Process.Signal(syscall.SIGUSR1))
	w.await("% done, finished in ")
	_, err := io.Copy(io.Discard, archive)
	testenv.Must(t, err)
	w.exit(0)
}

// largeVolume returns an image with one large file, and a function that cuts off the end of that file's data. A dump with
// -C4 cannot read that far ahead.
func largeVolume(t *testing.T) (image string, truncate func()) {
	fs := mkfs.New(t, mkfs.Options{Size: 64 << 20, Groups: 1})
	runs, _ := fs.WriteFile("big", make([]byte, 32<<20)).Map()
	fs.Sync()
	last := runs[len(runs)-1]
	return fs.Path, func() { testenv.Must(t, os.Truncate(fs.Path, last.Offset+last.Length-4096)) }
}

func TestVanishingSourceAbortsDump(t *testing.T) {
	t.Parallel()
	image, truncate := largeVolume(t)
	w, archive := stalledDump(t, image)
	truncate()
	_, err := io.Copy(io.Discard, archive)
	testenv.Must(t, err)
	w.aborts("error: ")
}

func TestLostLogDoesNotStopDump(t *testing.T) {
	t.Parallel()
	cmd := warmdump(t, t.TempDir(), "dump", "-0f", "out.dump", "--no-cache", ufstest.Sample(t))
	messages, err := cmd.StderrPipe()
	testenv.Must(t, err)
	testenv.Must(t, messages.Close(), cmd.Run())
}

func TestSourceWithoutPermission(t *testing.T) {
	t.Parallel()
	// An ordinary user must reach the program and the image, which t.TempDir forbids.
	dir, err := os.MkdirTemp("/tmp", "warmdump-test")
	testenv.Must(t, err)
	defer os.RemoveAll(dir)
	testenv.Must(t, os.Chmod(dir, 0o755), os.WriteFile(filepath.Join(dir, "vol.img"), nil, 0))
	cmd := warmdump(t, dir, "dump", "-0f", "-", "--no-cache", "vol.img")
	if os.Geteuid() == 0 {
		succeed(t, exec.Command("install", "-m", "755", cmd.Path, dir))
		cmd.Path = filepath.Join(dir, "warmdump")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exitFailed || !bytes.Contains(output, []byte("vol.img: permission denied\n")) || bytes.Contains(output, []byte(dumpPrefix)) {
		t.Errorf("%v\n%s", err, output)
	}
}

// dumpAndEstimate runs a dump into a shell command, and checks that -S was
// within 2% of its size.
func dumpAndEstimate(t *testing.T, dir, level, image, command string) {
	t.Helper()
	succeed(t, warmdump(t, dir, "dump", level+"S", "--no-cache", "--stats=stats.json", image))
	estimate := readStats(t, dir).EstimatedBytes
	succeed(t, warmdump(t, dir, "dump", level+"uaP", command, "--no-cache", "--stats=stats.json", image))
	if size := readStats(t, dir).Bytes; size == 0 || math.Abs(float64(estimate)/float64(size)-1) > 0.02 {
		t.Errorf("level %s: estimated %d bytes, wrote %d", level, estimate, size)
	}
}

func TestStockRestoreRebuildsHome(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "restore")
	dir, home := t.TempDir(), ufstest.Nights(t, "home")
	tree := filepath.Join(dir, "tree")
	testenv.Must(t, os.Mkdir(tree, 0o700))
	for night := range testenv.Scale(1, ufstest.LastNight+1) {
		if night > 0 {
			home.Advance()
		}
		dumpAndEstimate(t, dir, fmt.Sprint(night), home.Image, "cd tree && restore -rf -")
		if diff := diffRestored(t, home.Manifest(), tree); diff != "" {
			t.Fatalf("night %d: %s", night, diff)
		}
	}
}

func TestEstimateOfIncrementalsAndSparseFiles(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"tricky", "tricky1"} {
		dir, series := t.TempDir(), ufstest.Nights(t, name)
		dumpAndEstimate(t, dir, "0", series.Image, "cat >/dev/null")
		series.Advance()
		dumpAndEstimate(t, dir, "1", series.Image, "cat >/dev/null")
	}
}
