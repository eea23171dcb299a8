package locate

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// host is a temporary current directory with its own fstab and mount table, the volume
// "vol.img", and the directory "my usr" to mount it on.
type host struct {
	*testing.T
	dir, image, point string
	lines             []string
}

func newHost(t *testing.T) *host {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	h := &host{T: t, dir: dir, image: dir + "/vol.img", point: dir + "/my usr"}
	h.must(err)
	t.Chdir(dir)
	t.Setenv("PATH_FSTAB", dir+"/fstab")
	t.Setenv("WARMDUMP_MTAB", dir+"/mtab")
	h.write("mtab", "")
	h.writeVolume("vol.img", "live")
	h.must(os.MkdirAll("my usr/.snap", 0o700))
	return h
}

func (h *host) must(errs ...error) { h.Helper(); testenv.Must(h, errs...) }

func (h *host) write(name, text string) { h.must(os.WriteFile(name, []byte(text), 0o700)) }

func (h *host) writeVolume(name, label string) { h.write(name, string(volumeImage(h, label))) }

// line returns the line of fstab or the mount table for the volume.
func (h *host) line(options string) string {
	return fmt.Sprintf("%s %s ufs %s 1 2\n", escapeBlanks(h.image), escapeBlanks(h.point), options)
}

// mksnap puts a stand-in for mksnap_ffs on PATH.
func (h *host) mksnap(script string) {
	h.writeVolume("snapshot.img", "snapshot")
	h.write("mksnap_ffs", "#!/bin/sh\n"+script+"\n")
	h.write("mtab", h.line("rw"))
	h.Setenv("PATH", h.dir+":"+os.Getenv("PATH"))
}

func (h *host) open(r Request) *Target {
	h.Helper()
	h.lines = nil
	r.Log = func(line string) { h.lines = append(h.lines, line) }
	target, err := Open(h.Context(), r)
	h.must(err)
	h.Cleanup(func() { _ = target.Close() })
	return target
}

func (h *host) wantLog(part string) {
	h.Helper()
	if said := strings.Join(h.lines, "\n"); !strings.Contains(said, part) || part == "" && said != "" {
		h.Errorf("logged %q, want %q", said, part)
	}
}

func (h *host) wantNoSnapshot() {
	h.Helper()
	if left, err := os.ReadDir("my usr/.snap"); err != nil || len(left) > 0 {
		h.Errorf("left in .snap: %v, %v", left, err)
	}
}

func TestFstab(t *testing.T) {
	h := newHost(t)
	if entries, err := Fstab(); entries != nil || err != nil {
		t.Errorf("without a file: %v, %v", entries, err)
	}
	h.write("fstab", "\ufeff/dev/a\t/ ufs rw 1 1\r\n\r\n  # note\r\n/dev/b /my\\040usr\\\\ ffs rw,xx # 3\r\n/dev/c /two words ufs rw 1\nalone\nproc /proc proc")
	entries, err := Fstab()
	want := []FstabEntry{{"/dev/a", "/", "ufs", "rw", 1}, {"/dev/b", `/my usr\`, "ffs", "rw,xx", 0}, {"proc", "/proc", "proc", "", 0}}
	if diff := cmp.Diff(want, entries); diff != "" {
		t.Fatal(diff)
	}
	if !strings.Contains(fmt.Sprint(err), "fstab:5: ") {
		t.Errorf("got error %v", err)
	}
	if !entries[0].Dumpable() || entries[1].Dumpable() || entries[2].Dumpable() {
		t.Error("only the first entry is dumpable")
	}
}

func TestOperands(t *testing.T) {
	h := newHost(t)
	h.write("fstab", h.line("rw")+escapeBlanks(h.image)+" /other.img ufs rw\n")
	for _, operand := range []string{h.point, h.point + "/", h.point[1:], h.image, h.image[1:], "vol.img", "./my usr/../vol.img", "other.img"} {
		if got := h.open(Request{Operand: operand}); got.Device != h.image || got.Name != escapeBlanks(h.image) || got.Super.Label != "live" || !got.Taken.IsZero() {
			t.Errorf("%s: got %+v", operand, got)
		}
		h.wantLog("")
	}
	if got := h.open(Request{Operand: h.point}); got.MountPoint != h.point {
		t.Errorf("got mount point %q", got.MountPoint)
	}

	h.writeVolume("other.img", "other")
	if got := h.open(Request{Operand: "other.img"}); got.Super.Label != "other" {
		t.Error("fstab won over a file in the current directory")
	}
	if got := h.open(Request{Operand: "vol.img", Name: "a b\n\u00a0\\040\xff"}); got.Name != `a\040b\012\302\240\040`+"\xff" {
		t.Errorf("got name %q", got.Name)
	}
}

func TestMountTableResolves(t *testing.T) {
	h := newHost(t)
	h.write("mtab", h.line("ro"))
	h.must(os.Symlink("my usr", "link"))
	for _, fstab := range []string{"", "0123456789abcdef.d " + escapeBlanks(h.point) + " ffs rw"} {
		h.write("fstab", fstab)
		for _, operand := range []string{h.point, "link"} {
			if got := h.open(Request{Operand: operand}); got.Device != h.image || got.MountPoint != h.point || got.Writable {
				t.Errorf("%s: got %+v", operand, got)
			}
		}
	}
	if entries, _ := Fstab(); entries[0].Name() != escapeBlanks(h.image) {
		t.Errorf("the disk UID has the name %q", entries[0].Name())
	}

	h.writeVolume("other.img", "other")
	h.write("fstab", strings.Replace(h.line("rw"), "vol.img", "other.img", 1))
	h.open(Request{Operand: h.point})
	h.wantLog("as fstab says, but")
}

func TestPartitionHasOneName(t *testing.T) {
	h := newHost(t)
	volume := volumeImage(t, "inner")
	disk := append(make([]byte, 1<<20), volume...)
	disk[462+4], disk[510], disk[511] = 0xa5, 0x55, 0xaa
	binary.LittleEndian.PutUint32(disk[462+8:], 2048)
	binary.LittleEndian.PutUint32(disk[462+12:], uint32(len(volume)/512))
	h.write("vol.img", string(disk))
	for _, choice := range []string{"", "2", "inner"} {
		got := h.open(Request{Operand: "vol.img", Partition: choice})
		if got.Name != escapeBlanks(h.image)+":2" || got.Source.Size() != int64(len(volume)) {
			t.Errorf("%q: got %+v", choice, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	h := newHost(t)
	h.write("mtab", "tmpfs "+escapeBlanks(h.point)+" tmpfs rw")
	h.write("text", "no volume")
	for want, r := range map[string]Request{
		"name is empty":                               {},
		`no\x0awhere: no such file or directory`:      {Operand: "no\nwhere"},
		"my usr/.snap: a directory, but not the moun": {Operand: "my usr/.snap"},
		"my usr: its file system is tmpfs":            {Operand: "my usr"},
		"my usr: a directory, not an image":           {Operand: "my usr", Image: true},
		"/text: not a UFS volume":                     {Operand: "text"},
		"/dev/null: not a disk":                       {Operand: "/dev/null"},
	} {
		if _, err := Open(t.Context(), r); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if os.Geteuid() != 0 {
		h.must(os.Chmod("vol.img", 0))
		if _, err := Open(t.Context(), Request{Operand: "vol.img"}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
	}
}

func TestWithoutSnapshot(t *testing.T) {
	h := newHost(t)
	h.must(os.Remove("my usr/.snap"))
	for _, c := range []struct {
		mtab               string
		snapshot, writable bool
		log                string
	}{
		{"", true, false, "unmounted filesystem"},
		{h.line("ro"), true, false, "read-only filesystem"},
		{h.line("ro"), false, false, ""},
		{h.line("rw"), true, true, "dump downgraded"},
		{h.line("ro") + h.line("rw"), false, true, "should use -L"},
	} {
		h.write("mtab", c.mtab)
		before := time.Now()
		got := h.open(Request{Operand: "vol.img", Snapshot: c.snapshot})
		h.wantLog(c.log)
		if got.Writable != c.writable || got.Taken.Before(before) == c.writable {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestSnapshot(t *testing.T) {
	h := newHost(t)
	// Neither mksnap_ffs finishes until the other has begun.
	h.mksnap(`test -d "$1/.snap" && test ! -e "$2" && cp -p snapshot.img "$2" && touch began.$$ || exit 1
		until test $(ls began.* | wc -l) -eq 2; do sleep 0.01; done`)
	taken := time.Unix(1780000000, 0)
	h.must(os.Chtimes("snapshot.img", taken, taken))
	h.write("my usr/.snap/"+fmt.Sprintf(snapshotName, 1<<30, "KILLED"), "")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var dumps sync.WaitGroup
	for range 2 {
		dumps.Go(func() {
			got, err := Open(ctx, Request{Operand: h.point, Snapshot: true})
			if err != nil {
				t.Error(err)
				return
			}
			defer got.Close()
			if got.Super.Label != "snapshot" || got.Writable || !got.Taken.Equal(taken) || got.Name != escapeBlanks(h.image) || !got.Holds(h.point) {
				t.Errorf("got %+v", got)
			}
			if err := got.Source.Read(t.Context(), make([]byte, 512), 0); err != nil {
				t.Error(err)
			}
		})
	}
	dumps.Wait()
	h.wantNoSnapshot()
}

func TestFailedSnapshotIsRemoved(t *testing.T) {
	for script, want := range map[string]string{
		`: > "$2"; printf 'out of\nspace\n' >&2; exit 1`: "out of space",
		`: > "$2"`: "not a UFS volume",
		`true`:     "no such file",
	} {
		h := newHost(t)
		h.mksnap(script)
		if _, err := Open(t.Context(), Request{Operand: h.point, Snapshot: true}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		h.wantNoSnapshot()
	}
}

func TestCancelledSnapshotIsRemoved(t *testing.T) {
	h := newHost(t)
	h.mksnap(`: > "$2"; exec sleep 120`)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if made, _ := os.ReadDir(h.point + "/.snap"); len(made) > 0 {
				cancel()
			}
		}
	}()
	if _, err := Open(ctx, Request{Operand: h.point, Snapshot: true}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	h.wantNoSnapshot()
}

func TestHolds(t *testing.T) {
	h := newHost(t)
	h.must(os.Mkdir("my usr/tmp", 0o700), os.Mkdir("my usr2", 0o700), os.Symlink("my usr/.snap", "link"), os.Symlink("vol.img", "alias.img"))
	h.write("mtab", h.line("rw")+"tmpfs "+escapeBlanks(h.point)+"/tmp tmpfs rw")
	target := h.open(Request{Operand: "alias.img"})
	for dir, want := range map[string]bool{
		h.point: true, "my usr/not/yet": true, "link": true, "link/cache": true,
		".": false, "my usr2": false, "my usr/tmp/cache": false,
	} {
		if target.Holds(dir) != want {
			t.Errorf("Holds(%q) is not %v", dir, want)
		}
	}
	h.writeVolume("copy.img", "live")
	if h.open(Request{Operand: "copy.img"}).Holds(h.point) {
		t.Error("a copy of the volume holds the original's directories")
	}
}

func TestHoldsUnderAnotherDeviceName(t *testing.T) {
	h := newHost(t)
	h.writeVolume("other.img", "other")
	h.write("mtab", h.line("rw"))
	for image, want := range map[string]bool{"vol.img": true, "other.img": false} {
		device := testenv.Loop(t, "--read-only", image)
		if h.open(Request{Operand: device}).Holds(h.point) != want {
			t.Errorf("a device on %s: Holds is not %v", image, want)
		}
	}
}

func volumeImage(t testing.TB, label string) []byte {
	return testenv.ReadFile(t, mkfs.New(t, mkfs.Options{Size: 1 << 20, Groups: 1, Label: label}).Path)
}
