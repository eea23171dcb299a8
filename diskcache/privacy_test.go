package diskcache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func (r *rig) wantMode(path string, want fs.FileMode) {
	r.Helper()
	if info, err := os.Lstat(path); err != nil || info.Mode()&^fs.ModeSetgid != want {
		r.Errorf("%s: want mode %v, got %v, %v", path, want, info, err)
	}
}

func TestPrivateWhateverTheUmask(t *testing.T) {
	r := newRig(t, MiB)
	defer syscall.Umask(syscall.Umask(0))
	r.path = filepath.Join(r.path, "below")
	r.run("a", files(1, 1, 1, KiB, Small))
	names, err := filepath.Glob(filepath.Join(r.path, "*"))
	if err != nil || len(names) != 4 {
		t.Fatal(names, err)
	}
	for _, loosened := range []bool{false, true} {
		if loosened {
			r.check(os.Chmod(r.path, 0o755), os.Chmod(r.file("a", dataSuffix), 0o644), os.Chmod(r.file("a", indexSuffix), 0o666))
			r.run("a", nil)
		}
		r.wantMode(r.path, fs.ModeDir|0o700)
		r.wantMode(filepath.Dir(r.path), fs.ModeDir|0o700)
		for _, name := range names {
			r.wantMode(name, 0o600)
		}
	}
	if tag := string(read(filepath.Join(r.path, tagFile))); !strings.HasPrefix(tag, "Signature: 8a477f597d28d172789f06886806bc55") {
		t.Errorf("the tag is %q", tag)
	}
}

// wantRefused makes a directory with the given owner and mode, which must be refused and left empty.
func wantRefused(t *testing.T, owner int, mode fs.FileMode, cause string) {
	r := newRig(t, MiB)
	r.check(os.Mkdir(r.path, 0o700), os.Chown(r.path, owner, -1), os.Chmod(r.path, mode))
	_, err := OpenDir(r.path, r.options)
	if left, _ := os.ReadDir(r.path); err == nil || !strings.Contains(err.Error(), cause) || len(left) != 0 {
		t.Errorf("with mode %v: got %v, and the files %v", mode, err, left)
	}
}

func TestDirectoryThatOthersCanWriteIsRefused(t *testing.T) {
	for _, mode := range []fs.FileMode{0o770, 0o707, 0o777 | fs.ModeSticky} {
		wantRefused(t, os.Geteuid(), mode, "other users can write")
	}
}

func TestAnotherUsersDirectoryIsRefused(t *testing.T) {
	testenv.Root(t)
	wantRefused(t, 12345, 0o700, "another user owns")
}

func TestPlantedLinksAreNotFollowed(t *testing.T) {
	base := filePrefix + VolumeID("a")
	pieces := files(1, 10, 1, KiB, Small)
	for _, plant := range []func(from, to string) error{
		os.Symlink,
		os.Link,
		func(from, to string) error { return os.Symlink(from+".absent", to) },
		func(_, to string) error { return syscall.Mkfifo(to, 0o600) },
	} {
		for _, name := range []string{base + dataSuffix, base + indexSuffix, base + newIndexSuffix, budgetFile, tagFile} {
			r, _ := warmRig(t, MiB, pieces)
			victim, path := r.path+".victim", filepath.Join(r.path, name)
			r.write(victim, []byte("precious"))
			r.check(os.RemoveAll(path), plant(victim, path))
			r.wantHealed("a", pieces)
			d := r.open()
			r.check(os.RemoveAll(path), plant(victim, path), d.Purge(VolumeID("a")))
			if _, err := os.Stat(victim + ".absent"); err == nil || string(read(victim)) != "precious" {
				t.Errorf("a link planted as %s was followed", name)
			}
		}
	}
}

func TestDirectoryMayBeASymlink(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 10, 1, KiB, Small))
	r.check(os.Symlink(r.path, r.path+".link"))
	r.path += ".link"
	r.wantHits("a", pieces, size(pieces))
}

func TestMistypedHomeDirectoryIsLeftAsItWas(t *testing.T) {
	r := newRig(t, MiB)
	r.check(os.Mkdir(r.path, 0o700), os.Chmod(r.path, 0o755))
	theirs := []string{"notes.cache", "warmdump-notes.index", "big"}
	for _, name := range theirs {
		r.write(filepath.Join(r.path, name), noise())
	}
	if _, err := OpenExisting(r.path, r.options); !errors.Is(err, ErrNoCache) {
		t.Errorf("OpenExisting: %v", err)
	}
	r.wantHealed("a", files(1, 10, 1, KiB, Small))
	r.check(r.open().Purge(VolumeID("a")))
	r.wantMode(r.path, fs.ModeDir|0o755)
	if left, err := os.ReadDir(r.path); err != nil || len(left) != len(theirs)+1 { // The budget file is left too.
		t.Errorf("left %v, %v", left, err)
	}
}
