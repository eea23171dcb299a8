package source

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func image(t *testing.T, size int) (path string, data []byte) {
	path, data = filepath.Join(t.TempDir(), "image"), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	testenv.Must(t, os.WriteFile(path, data, 0o600))
	return path, data
}

func open(t *testing.T, path string) *File {
	f, err := Open(path)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func checkReads(t *testing.T, f *File, want []byte) {
	if f.Size() != int64(len(want)) {
		t.Fatalf("size %d, want %d", f.Size(), len(want))
	}
	for _, offset := range []int{0, 1, 511, 4096, len(want) - 9000} {
		got := make([]byte, 9000)
		if _, err := f.ReadAt(got, int64(offset)); err != nil || !bytes.Equal(got, want[offset:][:9000]) {
			t.Errorf("ReadAt at %d: wrong bytes, or %v", offset, err)
		}
		aligned, from := f.Hints().Align(make([]byte, 9001+f.Hints().Slack())[1:], int64(offset), 9000, f.Size())
		if err := f.Read(t.Context(), aligned, from); err != nil || !bytes.Equal(aligned[int64(offset)-from:][:9000], got) {
			t.Errorf("aligned Read at %d: wrong bytes, or %v", offset, err)
		}
	}
	if n, err := f.ReadAt(make([]byte, 10), f.Size()-4); n != 4 || !errors.Is(err, io.EOF) {
		t.Errorf("across the end: %d bytes and %v", n, err)
	}
	if n, err := f.ReadAt(make([]byte, 10), f.Size()+4); n != 0 || !errors.Is(err, io.EOF) {
		t.Errorf("past the end: %d bytes and %v", n, err)
	}
}

func TestImageAndSection(t *testing.T) {
	path, data := image(t, 100_001)
	f := open(t, path)
	checkReads(t, f, data)
	checkReads(t, f.Section(17*512, 50_000), data[17*512:][:50_000])

	// Some file systems open a file for direct I/O, and then refuse the reads.
	refusing := *f
	refusing.direct = nil
	checkReads(t, &refusing, data)
}

func TestDeviceWithLargeSectors(t *testing.T) {
	testenv.Root(t)
	losetup := testenv.Tool(t, "losetup")
	path, data := image(t, 1<<20)
	out, err := exec.Command(losetup, "--find", "--show", "--read-only", "--sector-size", "4096", path).Output()
	if err != nil {
		testenv.Missing(t, "a loop device: "+err.Error())
	}
	device := strings.TrimSpace(string(out))
	t.Cleanup(func() { _ = exec.Command(losetup, "--detach", device).Run() })
	f := open(t, device)
	checkReads(t, f, data)
	checkReads(t, f.Section(17*512, 50_000), data[17*512:][:50_000])
	if _, ok := f.Identity(); ok || f.Hints().Sector != 4096 {
		t.Errorf("identity %t and sectors of %d, want none and 4096", ok, f.Hints().Sector)
	}
}

func TestIdentityFollowsTheVeryNextWrite(t *testing.T) {
	path, data := image(t, 4096)
	f := open(t, path)
	for range 5 {
		id, ok := f.Identity()
		if !ok {
			continue // This file system's timestamps are too coarse.
		}
		if again, _ := open(t, path).Identity(); again != id {
			t.Fatal("the identity changed with no write")
		}
		testenv.Must(t, os.WriteFile(path, data, 0o600))
		if f.HasIdentity(id) {
			t.Fatal("the identity outlived a write")
		}
	}
}

func TestRefusesWhatIsNoDisk(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	testenv.Must(t, syscall.Mkfifo(fifo, 0o600))
	for path, want := range map[string]string{fifo: "not an image file", t.TempDir(): "is a directory"} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
