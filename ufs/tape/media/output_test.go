package media

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestRestoreReadsAnyBlockAndVolumeSize(t *testing.T) {
	for _, c := range []struct {
		block, volumes int
		size           int64
	}{{10, 1, 0}, {1, 1, 0}, {1000, 1, 0}, {10, 7, 105}, {1, 22, 31}, {64, 4, 200}, {7, 14, 49}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			prefix := enter(t) + "/v"
			must(t, dump(t, Options{Names: numbered(prefix, 30), BlockKiB: c.block, VolumeKiB: c.size}))
			checkNames(t, numbered("v", c.volumes)...)
			if info, _ := os.Stat("v001"); info.Mode()&0o177 != 0 || c.size > 0 && info.Size() != c.size/int64(c.block)*int64(c.block)<<10 {
				t.Errorf("the first volume has mode %v and %d bytes", info.Mode(), info.Size())
			}
			checkRestore(t, prefix, c.block)
		})
	}
}

func TestOldArchiveLastsUntilCommit(t *testing.T) {
	enter(t)
	old := bytes.Repeat([]byte("old"), 1<<20)
	must(t, os.WriteFile("a", old, 0o644))
	checkError(t, dump(t, Options{Names: []string{"a", "b"}, VolumeKiB: 100, Ask: func(string) bool { return true }}),
		"b: volume 2 is full and there is no name")
	checkNames(t, "a")
	checkContents(t, "a", old)

	must(t, dump(t, Options{Names: []string{"a"}}))
	checkNames(t, "a")
	checkContents(t, "a", sampleBytes(t, 10))
}

func TestLargeFile(t *testing.T) {
	enter(t)
	name := strings.Repeat("n", 255)
	out := mustOpen(t.Context(), t, Options{Names: []string{name}, BlockKiB: 1})
	data := bytes.Repeat([]byte("12345678"), (writeBackChunk+1024)/8)
	_, err := out.Write(data)
	must(t, err, commit(out))
	checkContents(t, name, data)
}

func TestLinksAreFollowed(t *testing.T) {
	enter(t)
	must(t, os.MkdirAll("x/y", 0o700), os.Symlink("x/y", "deep"), os.Symlink("../real", "x/y/link"))
	for range 2 { // The link dangles in the first round only.
		must(t, dump(t, Options{Names: []string{"deep/link"}}))
		checkContents(t, "x/real", sampleBytes(t, 10))
	}
	_, err := os.Readlink("x/y/link")
	must(t, err)
}

func setStdout(t *testing.T, f *os.File) {
	saved := os.Stdout
	os.Stdout = f
	t.Cleanup(func() { os.Stdout = saved; _ = f.Close() })
}

func TestRefusals(t *testing.T) {
	enter(t)
	t.Setenv("RSH", "false")
	must(t, os.WriteFile("image", []byte("UFS"), 0o600), os.Link("image", "hard"), os.Symlink("image", "soft"), os.Symlink("loop", "loop"))
	source, _ := os.Stat("image")
	appending, err := os.OpenFile("image", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	setStdout(t, appending)
	for _, c := range []struct{ names, want string }{
		{"image", "image: the output is the source"},
		{"a,hard", "hard: the output is the source"},
		{"soft", "soft: the output is the source"},
		{"-", "standard output: the output is the source"},
		{".", ".: is a directory"},
		{"loop", "loop: too many levels"},
		{"no/a\nb", "no such file"},
		{"/dev/warmdump-no-such-drive", "no such file"},
		{"a,./a", "./a: it is named for two volumes"},
		{"a,", "empty"},
		{"-oX=y:a", "not a valid [user@]host"},
		{"me@-x:a", "not a valid [user@]host"},
		{"$(x):a", "not a valid [user@]host"},
		{":a", "not a valid [user@]host"},
		{"host:a\n0", "newline"},
		{"host:a,a", "host:a: it is named for two volumes"},
	} {
		checkError(t, dump(t, Options{Names: strings.Split(c.names, ","), Source: source}), c.want)
	}
	checkError(t, dump(t, Options{Names: []string{"a", "-"}}), "one of several")
	checkError(t, dump(t, Options{Names: []string{"a"}, VolumeKiB: 9}), "too small")
	checkError(t, dump(t, Options{Names: []string{"a"}, Compress: "xz"}), "unknown compression")
	checkError(t, dump(t, Options{Names: []string{"/dev/zero"}, Compress: "zstd"}), "whole blocks")
	checkNames(t, "hard", "image", "loop", "soft")
	checkContents(t, "image", []byte("UFS"))
}

func TestStdoutIsNeverSplit(t *testing.T) {
	enter(t)
	f, err := os.Create("out")
	must(t, err)
	setStdout(t, f)
	must(t, dump(t, Options{Names: []string{"-"}, VolumeKiB: 100}))
	checkContents(t, "out", sampleBytes(t, 10))
}

func TestClosedPipeIsAnError(t *testing.T) {
	for _, compress := range []string{"", "zstd", "gzip"} {
		r, w, err := os.Pipe()
		must(t, err, r.Close())
		setStdout(t, w)
		checkError(t, dump(t, Options{Names: []string{"-"}, Compress: compress}), "standard output: broken pipe")
	}
}

func TestCancelUnblocksAStalledPipe(t *testing.T) {
	for _, compress := range []string{"", "zstd", "gzip"} {
		r, w, err := os.Pipe()
		must(t, err)
		defer r.Close()
		must(t, syscall.SetNonblock(int(w.Fd()), false)) // A shell's pipe blocks too.
		setStdout(t, w)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = io.CopyN(io.Discard, r, 100)
			cancel()
		}()
		out := mustOpen(ctx, t, Options{Names: []string{"-"}, BlockKiB: 1, Compress: compress})
		if _, err = out.Write(dumptest.Noise(0, 3<<20)); err == nil {
			err = commit(out)
		}
		if out.Close(); !errors.Is(err, context.Canceled) {
			t.Errorf("compression %q: %v", compress, err)
		}
	}
}

func TestFIFO(t *testing.T) {
	enter(t)
	must(t, syscall.Mkfifo("fifo", 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	_, err := Open(ctx, Options{Names: []string{"fifo"}, BlockKiB: 10})
	checkCancelled(t, err) // The FIFO has no reader yet.

	read := make(chan []byte)
	go func() {
		data, _ := os.ReadFile("fifo")
		read <- data
	}()
	must(t, dump(t, Options{Names: []string{"fifo"}}))
	if !bytes.Equal(<-read, sampleBytes(t, 10)) {
		t.Error("the reader got another archive")
	}
}

// /dev/zero stands in for a drive, since it is a character device that accepts every write.
func TestDriveIsReusedOnlyAfterAQuestion(t *testing.T) {
	drive := []string{"/dev/zero"}
	checkError(t, dump(t, Options{Names: drive, VolumeKiB: 300}), "no name for the next")
	checkError(t, dump(t, Options{Names: append(drive, drive...), VolumeKiB: 400}), "no terminal")
	checkError(t, dump(t, Options{Names: drive, VolumeKiB: 300, Ask: func(string) bool { return false }}), "volume 2 was not mounted")
	var asked []string
	must(t, dump(t, Options{Names: drive, VolumeKiB: 300, Ask: func(q string) bool { asked = append(asked, q); return true }}))
	if len(asked) != 2 || !strings.Contains(asked[1], "volume 3") {
		t.Errorf("asked %q", asked)
	}
}

// A datagram socket preserves the boundaries between writes, as a tape does.
func TestDriveGetsOneBlockAWrite(t *testing.T) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	must(t, err)
	defer syscall.Close(fds[1])
	d := inPlace(fds[0], target{tape: true}, 100)
	_, err = d.Write(make([]byte, 300))
	must(t, err, d.finish())
	for range 3 {
		if n, err := syscall.Read(fds[1], make([]byte, 1000)); n != 100 {
			t.Fatalf("a block of %d bytes: %v", n, err)
		}
	}
}

// smallDisk is a sink that fails with ENOSPC after room bytes.
type smallDisk struct {
	sink
	room int
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n, err := d.sink.Write(p[:min(len(p), d.room)])
	if d.room -= n; err == nil && n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

func TestFullDisk(t *testing.T) {
	prefix := enter(t) + "/v"
	fill := func(names, room int) error {
		out := mustOpen(t.Context(), t, Options{Names: numbered(prefix, names), BlockKiB: 10})
		defer out.Close()
		out.sink = &smallDisk{out.sink, room}
		if err := writeSample(out, 10); err != nil {
			return err
		}
		return commit(out)
	}
	checkError(t, fill(1, 300<<10), "v001: no space left")
	checkError(t, fill(2, 0), "v001: no space left")
	checkNames(t)
	for _, room := range []int{300 << 10, 333<<10 + 700} {
		must(t, fill(2, room))
		checkNames(t, "v001", "v002")
		checkRestore(t, prefix, 10)
	}
}

func TestCommand(t *testing.T) {
	prefix := enter(t) + "/v"
	must(t, dump(t, Options{Pipe: "cat >v00$DUMP_VOLUME", VolumeKiB: 300}))
	checkNames(t, numbered("v", 3)...)

	checkError(t, dump(t, Options{Pipe: "cat >/dev/null; exit 7"}), "exit status 7")
	checkError(t, dump(t, Options{Pipe: "exit 8"}), "exit status 8")
	checkError(t, dump(t, Options{Pipe: "cat >/dev/null; test $DUMP_VOLUME != 2", VolumeKiB: 300}), "exit status 1")
	checkError(t, dump(t, Options{Pipe: "true"}), "did not read the whole volume")

	mustOpen(t.Context(), t, Options{Pipe: "read line; touch whole", BlockKiB: 10}).Close()
	checkNames(t, numbered("v", 3)...)
	checkRestore(t, prefix, 10)
}

func TestCancelEndsAStalledCommand(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	out := mustOpen(ctx, t, Options{Pipe: "exec sleep 600", BlockKiB: 1})
	go cancel()
	_, err := out.Write(make([]byte, 4<<20))
	out.Close()
	checkCancelled(t, err)
}

func TestCompressionDoesNotDependOnCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	r := rand.New(rand.NewPCG(1, 2))
	var plain []byte
	for len(plain) < testenv.Scale(5, 100)<<20 {
		plain = append(plain, bytes.Repeat(fmt.Append(nil, r.IntN(5000), " "), r.IntN(100))...)
	}
	plain = plain[:len(plain)/tape.RecordSize*tape.RecordSize]
	for _, method := range []string{"zstd", "gzip"} {
		path := filepath.Join(t.TempDir(), "a")
		var first []byte
		for _, cores := range []int{1, 5} {
			runtime.GOMAXPROCS(cores)
			out := mustOpen(t.Context(), t, Options{Names: []string{path}, BlockKiB: 1, Compress: method})
			_, err := out.Write(plain)
			must(t, err, commit(out))
			if first == nil {
				first, _ = os.ReadFile(path)
			}
			checkContents(t, path, first)
		}
		cmd := exec.Command(testenv.Tool(t, method), "-dc")
		cmd.Stdin = bytes.NewReader(first)
		if got, err := cmd.Output(); err != nil || !bytes.Equal(got, plain) || len(first) > len(plain)/4 {
			t.Errorf("%s: %d bytes became %d, then %d: %v", method, len(plain), len(first), len(got), err)
		}
	}
}

func TestTapeModel(t *testing.T) {
	for _, c := range []struct {
		bpi, feet, block int
		cartridge        bool
		want             int64
	}{
		{0, 0, 10, false, 3834 * 10},    // The tape has 276000 tenths of an inch, and a block takes 64+8.
		{6250, 0, 32, false, 4843 * 32}, // A block takes 52+5.
		{0, 0, 10, true, 1729 * 10},     // The tape has 204000, and a block takes 102+16.
		{0, 1, 10, false, 2 * 10},
	} {
		if got := TapeKiB(c.bpi, c.feet, c.cartridge, c.block); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
