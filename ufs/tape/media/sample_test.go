package media

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const sampleTime = 1600000000

type sampleFile struct {
	name     string
	mode     ufs.Mode
	size     int
	spans    []ufs.Span
	extSize  int32
	contents []byte
}

// sample has the kinds of file that the stock restores are known to mishandle if they are archived carelessly.
var sample = func() []sampleFile {
	whole := func(size int64) []ufs.Span { return []ufs.Span{{Length: size}} }
	files := []sampleFile{
		{name: "empty-with-attributes", extSize: 24},
		{name: "attributes-past-the-header", size: 512 << 10, spans: whole(512 << 10), extSize: 2000},
		{name: "small", size: 5, spans: whole(5)},
		{name: "half-records", size: 5000, spans: []ufs.Span{{Offset: 512, Length: 1024}, {Offset: 3072, Length: 512}}},
		{name: "long-holes", size: 3<<20 + 1, spans: []ufs.Span{{Offset: 1 << 20, Length: 4096}}},
		{name: "link", mode: ufs.TypeSymlink, size: 5, spans: whole(5), contents: []byte("small"), extSize: 24},
		{name: "last", size: 100000, spans: whole(100000)},
	}
	noise := rand.NewChaCha8([32]byte{})
	for i := range files {
		if f := &files[i]; f.mode == 0 {
			f.mode, f.contents = ufs.TypeFile, make([]byte, f.size)
			for _, s := range f.spans {
				_, _ = noise.Read(f.contents[s.Offset:][:s.Length])
			}
		}
	}
	return files
}()

// writeSample archives the sample as a big-endian volume, which Debian's restore can read only if the Writer converts
// it.
func writeSample(m tape.Medium, blockKiB int) error {
	w, _ := tape.NewWriter(m, tape.Info{Date: time.Unix(sampleTime, 0), Order: binary.BigEndian}, blockKiB)
	inodes, dirType := ufs.NewBitmap(64), ufs.TypeDir.EntryType()
	inodes.Set(2)
	entries := []ufs.DirEntry{{Ino: 2, Type: dirType, Name: []byte(".")}, {Ino: 2, Type: dirType, Name: []byte("..")}}
	for i, f := range sample {
		inodes.Set(ufs.Ino(3 + i))
		entries = append(entries, ufs.DirEntry{Ino: ufs.Ino(3 + i), Type: f.mode.EntryType(), Name: []byte(f.name)})
	}
	// The last entry gets a second directory block to itself.
	format, last := ufs.DirFormat{Order: binary.BigEndian, Block: 512}, len(entries)-1
	dir := append(format.Pack(slices.Values(entries[:last]), 0), format.Pack(slices.Values(entries[last:]), 0)...)
	_ = w.Maps(inodes, inodes)
	root := sampleFile{mode: ufs.TypeDir, size: len(dir), spans: []ufs.Span{{Length: 1024}}, contents: dir, extSize: 24}
	for i, f := range slices.Concat([]sampleFile{root}, sample) {
		_ = w.Begin(&ufs.Attr{
			Ino: ufs.Ino(2 + i), Mode: f.mode | 0o750, Size: int64(f.size), ExtSize: f.extSize,
			UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Mtime: ufs.Time{Sec: sampleTime},
		})
		for _, s := range f.spans {
			_ = w.Data([]ufs.Span{s}, f.contents[s.Offset:][:s.Length])
		}
		_ = w.Attrs(make([]byte, f.extSize))
		_ = w.End(f.name == "small")
	}
	return w.Close()
}

func sampleBytes(t *testing.T, blockKiB int) []byte {
	t.Helper()
	var b bytes.Buffer
	must(t, writeSample(tape.SingleVolume(&b), blockKiB))
	return b.Bytes()
}

// dump opens an output, writes the sample to it and publishes it.
func dump(t *testing.T, o Options) error {
	t.Helper()
	o.BlockKiB = cmp.Or(o.BlockKiB, 10)
	out, err := Open(t.Context(), o)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := writeSample(out, o.BlockKiB); err != nil {
		return err
	}
	return commit(out)
}

// mustOpen opens an output that is closed at the end of the test.
func mustOpen(ctx context.Context, t *testing.T, o Options) *Output {
	t.Helper()
	out, err := Open(ctx, o)
	must(t, err)
	t.Cleanup(out.Close)
	return out
}

// numbered returns the names that restore -M looks for.
func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%03d", prefix, i+1))
	}
	return names
}

// checkRestore has Debian's restore rebuild the sample from numbered volumes.
func checkRestore(t *testing.T, prefix string, blockKiB int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "restore"), "-r", "-M", "-b", fmt.Sprint(blockKiB), "-f", prefix)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir()) // restore names its scratch files by the dump's date alone.
	output, err := cmd.CombinedOutput()
	if rest := strings.ReplaceAll(string(output), "Converting to new file system format.\n", ""); err != nil || rest != "" {
		t.Fatalf("restore: %v\n%s", err, output)
	}
	for _, f := range sample {
		path := filepath.Join(cmd.Dir, f.name)
		if f.mode == ufs.TypeSymlink {
			if link, err := os.Readlink(path); link != string(f.contents) {
				t.Errorf("%s points to %q: %v", f.name, link, err)
			}
			continue
		}
		checkContents(t, path, f.contents)
		if info, _ := os.Stat(path); info.Mode() != 0o750 || info.ModTime().Unix() != sampleTime {
			t.Errorf("%s has mode %v and time %v", f.name, info.Mode(), info.ModTime())
		}
	}
}

var must = testenv.Must

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

func checkCancelled(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}

func checkContents(t *testing.T, path string, want []byte) {
	t.Helper()
	if got := testenv.ReadFile(t, path); !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes, %.20q, want %d, %.20q", path, len(got), got, len(want), want)
	}
}

// checkNames checks that the current directory holds exactly these names.
func checkNames(t *testing.T, want ...string) {
	t.Helper()
	if got, _ := filepath.Glob("*"); !slices.Equal(got, want) {
		t.Errorf("the directory holds %q, want %q", got, want)
	}
}

// enter changes to a new temporary directory, and returns its path.
func enter(t *testing.T) string {
	dir := t.TempDir()
	t.Chdir(dir)
	return dir
}

// commit finishes, publishes and closes an output.
func commit(out *Output) error {
	defer out.Close()
	if err := out.Finish(); err != nil {
		return err
	}
	return out.Publish(false, nil)
}
