package media

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// eachPipe runs test for each kind of pipe. It passes the output name of the pipe and its reading end.
func eachPipe(t *testing.T, test func(t *testing.T, name string, r *os.File)) {
	pair := func(t *testing.T, fds [2]int) (r, w *os.File) {
		r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
		t.Cleanup(func() { _, _ = r.Close(), w.Close() })
		return r, w
	}
	shellPipe := func(t *testing.T) (r, w *os.File) { // Unlike os.Pipe, this makes a blocking pipe.
		var fds [2]int
		must(t, syscall.Pipe(fds[:]))
		return pair(t, fds)
	}
	t.Run("standard output", func(t *testing.T) {
		r, w := shellPipe(t)
		setStdout(t, w)
		test(t, "-", r)
	})
	t.Run("descriptor", func(t *testing.T) {
		r, w := shellPipe(t)
		name := fmt.Sprint("/dev/fd/", w.Fd())
		if info, err := os.Stat(name); err != nil || info.Mode().Type() != os.ModeNamedPipe {
			t.Skip("here, /dev/fd is missing or counts as a drive")
		}
		test(t, name, r)
	})
	t.Run("named", func(t *testing.T) {
		enter(t)
		must(t, syscall.Mkfifo("fifo", 0o600))
		fd, err := syscall.Open("fifo", syscall.O_RDONLY|syscall.O_NONBLOCK, 0)
		must(t, err, syscall.SetNonblock(fd, false))
		r := os.NewFile(uintptr(fd), "r")
		defer r.Close()
		test(t, "fifo", r)
	})
	t.Run("socket", func(t *testing.T) {
		if runtime.GOOS == "freebsd" {
			t.Skip("FreeBSD does not tell what is unread in a local socket")
		}
		fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		must(t, err)
		r, w := pair(t, fds)
		setStdout(t, w)
		test(t, "-", r)
	})
}

// writeEmpty writes an archive of no files: emptyBody bytes, and then end records.
func writeEmpty(out *Output) error {
	w, _ := tape.NewWriter(out, tape.Info{Date: time.Unix(sampleTime, 0)}, out.options.BlockKiB)
	_ = w.Maps(ufs.NewBitmap(64), ufs.NewBitmap(64))
	return w.Close()
}

const emptyBody = 5 * tape.RecordSize

// start opens an output, and writes and finishes it in the background.
func start(ctx context.Context, t *testing.T, o Options, write func(*Output) error) <-chan error {
	out := mustOpen(ctx, t, o)
	result := make(chan error, 1)
	go func() {
		err := write(out)
		if err == nil {
			err = out.Finish()
		}
		out.Close()
		result <- err
	}()
	return result
}

// checkWaiting checks that the dump does not finish within a short time.
func checkWaiting(t *testing.T, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		t.Fatalf("the dump did not wait for its reader: %v", err)
	case <-time.After(20 * time.Millisecond):
	}
}

func checkNotDrained(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, errNotDrained) && !readerIsGone(err) {
		t.Errorf("got %v, want a failure for the lack of a reader", err)
	}
}

func TestReaderLeavesEarly(t *testing.T) {
	for _, c := range []struct {
		compress string
		block    int
		read     int64
	}{{"", 1, 0}, {"", 10, 0}, {"", 10, emptyBody - 1}, {"", 64, 1024}, {"zstd", 10, 0}, {"gzip", 10, 20}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachPipe(t, func(t *testing.T, name string, r *os.File) {
				result := start(t.Context(), t, Options{Names: []string{name}, BlockKiB: c.block, Compress: c.compress}, writeEmpty)
				_, err := io.CopyN(io.Discard, r, c.read)
				must(t, err)
				checkWaiting(t, result)
				must(t, r.Close())
				checkNotDrained(t, <-result)
			})
		})
	}
}

// With these sizes unread, a BSD pipe has as much free room as a smaller pipe that is empty.
func TestUnreadPipeOfARoundSize(t *testing.T) {
	for _, size := range []int{8 << 10, 12 << 10, 32 << 10, 48 << 10} {
		r, w, err := os.Pipe()
		must(t, err)
		setStdout(t, w)
		result := start(t.Context(), t, Options{Names: []string{"-"}, BlockKiB: 64}, func(out *Output) error {
			_, err := out.Write(make([]byte, size+minWithheld))
			return err
		})
		checkWaiting(t, result)
		must(t, r.Close())
		checkNotDrained(t, <-result)
	}
}

func TestReaderStopsAtTheFirstEndRecord(t *testing.T) {
	for _, block := range []int{1, 5, 6, 10, 1000} {
		t.Run(fmt.Sprint(block), func(t *testing.T) {
			eachPipe(t, func(t *testing.T, name string, r *os.File) {
				result := start(t.Context(), t, Options{Names: []string{name}, BlockKiB: block}, writeEmpty)
				_, err := io.ReadFull(r, make([]byte, emptyBody+tape.RecordSize))
				must(t, err, r.Close(), <-result)
			})
		})
	}
}

func TestCommandMustReadTheFirstEndRecord(t *testing.T) {
	for records, whole := range map[int]bool{1: false, 5: false, 6: true} {
		line := fmt.Sprintf("dd bs=1 count=%d of=/dev/null 2>/dev/null", records*tape.RecordSize)
		err := <-start(t.Context(), t, Options{Pipe: line, BlockKiB: 64}, writeEmpty)
		if whole {
			must(t, err)
		} else {
			checkError(t, err, "did not read the whole volume")
		}
	}
}

func TestSlowReaderGetsEveryByte(t *testing.T) {
	want := sampleBytes(t, 10)[:200_000]
	eachPipe(t, func(t *testing.T, name string, r *os.File) {
		result := start(t.Context(), t, Options{Names: []string{name}, BlockKiB: 10}, func(out *Output) (err error) {
			for rest, size := want, 1; len(rest) > 0 && err == nil; size *= 3 { // A compressor's writes are uneven too.
				var n int
				n, err = out.Write(rest[:min(size%50_000, len(rest))])
				rest = rest[n:]
			}
			return err
		})
		got := make([]byte, len(want))
		_, err := io.ReadFull(r, got[:len(got)-100])
		must(t, err)
		checkWaiting(t, result)
		_, err = io.ReadFull(r, got[len(got)-100:])
		must(t, err, r.Close(), <-result)
		if !bytes.Equal(got, want) {
			t.Error("the reader got other data")
		}
	})
}

func TestCancelEndsTheWaitForAReader(t *testing.T) {
	eachPipe(t, func(t *testing.T, name string, _ *os.File) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result := start(ctx, t, Options{Names: []string{name}, BlockKiB: 10}, writeEmpty)
		checkWaiting(t, result)
		cancel()
		checkCancelled(t, <-result)
	})
}
