package mount

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func wantTree(t *testing.T, c config, want ufstest.Manifest) {
	t.Helper()
	s := start(t, c)
	read := readSparsely
	if testenv.Long() {
		read = ufstest.ReadTree
	}
	if diff := want.Diff(read(t, s.dir)); diff != "" {
		t.Error(diff)
	}
	s.stop()
}

// readSparsely is a faster ufstest.ReadTree. It seeks past the holes in large files, which add up to several GiB.
func readSparsely(t testing.TB, dir string) (m ufstest.Manifest) {
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		var content string
		switch info.Mode().Type() {
		case 0:
			content = digestSparsely(t, path, info.Size())
		case fs.ModeSymlink:
			content, err = os.Readlink(path)
		}
		st := info.Sys().(*syscall.Stat_t)
		m = append(m, ufstest.NewRow("."+path[len(dir):], &ufs.Attr{
			Mode: ufs.Mode(st.Mode), Links: int32(st.Nlink), UID: st.Uid, GID: st.Gid, Size: st.Size, Mtime: ufs.Time{Sec: st.Mtim.Sec}, Rdev: st.Rdev,
		}, content))
		return err
	}))
	return m.Sorted()
}

func digestSparsely(t testing.TB, path string, size int64) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(fd)
	digest := ufstest.NewDigest(size)
	for from, to := int64(0), size; from < size; from = to {
		if size > 4<<20 {
			if from, err = unix.Seek(fd, from, unix.SEEK_DATA); errors.Is(err, syscall.ENXIO) {
				break
			}
			must(t, err)
			to, err = unix.Seek(fd, from, unix.SEEK_HOLE)
			must(t, err)
		}
		data := make([]byte, to-from)
		n, err := unix.Pread(fd, data, from)
		must(t, err)
		digest.Add(from, data[:n])
	}
	return digest.Sum()
}

// TestNights keeps one cache through all the nights of a series.
func TestNights(t *testing.T) {
	names := []string{"tricky", "tricky1"}
	if testenv.Long() {
		names = append(names, "home")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			series := ufstest.Nights(t, name)
			c := config{Source: series.Image, CacheDir: cacheDir(t)}
			for wantTree(t, c, series.Manifest()); series.Night < ufstest.LastNight; {
				series.Advance()
				wantTree(t, c, series.Manifest())
			}
		})
	}
}

func TestCorpus(t *testing.T) {
	for _, name := range ufstest.CorpusVolumes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantTree(t, config{Source: ufstest.Corpus(t, name)}, ufstest.CorpusListing(t, name))
		})
	}
	const disk = "freebsd-ufs1-mbr-disklabel"
	for letter, listing := range map[string]string{"a": disk, "e": disk + ".e", "f": disk + ".f"} {
		wantTree(t, config{Source: ufstest.Corpus(t, disk), Partition: letter}, ufstest.CorpusListing(t, listing))
	}
}

func TestInodes(t *testing.T) {
	image := mkfs.New(t, mkfs.Options{})
	image.Mkdir("dir").WriteFile("one", dumptest.Noise(1, 5000)).Chown(70000, 4000000000).Chmod(0o4751).
		Chtimes(time.Unix(-86400, 5), time.Unix(1<<33, 999999999))
	image.Link("dir/one", "two")
	image.Mknod("tty", ufs.TypeChar|0o600, 4<<8|65)
	image.Mknod("wide", ufs.TypeBlock|0o600, 0x12340856)
	image.Whiteout("gone")
	image.Sync()
	s := start(t, config{Source: image.Path})

	for _, name := range []string{".", "dir", "dir/one", "two", "tty", "wide"} {
		var got unix.Stat_t
		must(t, unix.Lstat(s.path(name), &got))
		want := image.Stat()
		if name != "." {
			want = image.At(name).Stat()
		}
		major, minor := ufs.DeviceNumbers(want.Rdev)
		if got.Ino != uint64(want.Ino) || got.Mode != uint32(want.Mode) || int32(got.Nlink) != want.Links || got.Uid != want.UID || got.Gid != want.GID ||
			!time.Unix(got.Atim.Unix()).Equal(want.Atime.Time()) || !time.Unix(got.Mtim.Unix()).Equal(want.Mtime.Time()) || !time.Unix(got.Ctim.Unix()).Equal(want.Ctime.Time()) ||
			unix.Major(got.Rdev) != major || name != "wide" && unix.Minor(got.Rdev) != minor {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	for name, want := range map[string]error{"gone": syscall.ENOENT, strings.Repeat("n", 256): syscall.ENAMETOOLONG} {
		if _, err := os.Lstat(s.path(name)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	var usage unix.Statfs_t
	if err := unix.Statfs(s.dir, &usage); err != nil || usage.Files != 5 {
		t.Errorf("got %+v, %v", usage, err)
	}
}

func TestExtendedAttributes(t *testing.T) {
	p := make([]byte, 64<<10)
	s := start(t, config{Source: ufstest.Corpus(t, "freebsd-ufs2-le-xattr")})
	for _, c := range [][3]string{{"xattrs", "user.test", "testvalue"}, {"xattrs2", "user.attr2297", "value2297"}} {
		if n, err := unix.Getxattr(s.path(c[0]), c[1], p); err != nil || string(p[:n]) != c[2] {
			t.Errorf("%v: got %d bytes, %v", c, n, err)
		}
	}
	if n, err := unix.Listxattr(s.path("xattrs2"), p); err != nil || bytes.Count(p[:n], []byte{0}) != 2297 {
		t.Errorf("the list: %d bytes, %v", n, err)
	}
	if n, err := unix.Getxattr(s.path("xattrs3"), "user.big", nil); err != nil || n != 63999 {
		t.Errorf("the size: %d, %v", n, err)
	}
	for name, want := range map[string]error{"user.big": syscall.ERANGE, "user.none": syscall.ENODATA} {
		if _, err := unix.Getxattr(s.path("xattrs3"), name, p[:10]); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	s = start(t, config{Source: ufstest.Corpus(t, "freebsd-ufs2-le-acl")})
	if n, err := unix.Listxattr(s.path("acls"), p); err != nil || string(p[:n]) != "system.posix1e.acl_access\x00" {
		t.Errorf("the ACL: %d bytes, %v", n, err)
	}
}

func TestSeekHole(t *testing.T) {
	const b, far, size = 32768, 1 << 40, 2 << 40
	image := mkfs.New(t, mkfs.Options{})
	image.WriteFile("sparse", nil).WriteAt(dumptest.Noise(1, 14*b), b).WriteAt(dumptest.Noise(2, b), far).Truncate(size)
	image.WriteFile("dense", dumptest.Noise(3, 1000))
	image.Sync()
	s := start(t, config{Source: image.Path})
	for _, c := range []struct {
		name             string
		from, data, hole int64
	}{
		{"sparse", 0, b, 0}, {"sparse", b + 1, b + 1, 15 * b}, {"sparse", 15 * b, far, 15 * b}, {"sparse", far, far, far + b},
		{"sparse", far + b, -1, far + b}, {"sparse", size, -1, -1}, {"dense", 7, 7, 1000},
	} {
		fd := int(s.open(c.name).Fd())
		for whence, want := range map[int]int64{unix.SEEK_DATA: c.data, unix.SEEK_HOLE: c.hole} {
			if got, err := unix.Seek(fd, c.from, whence); got != want || (want < 0) != errors.Is(err, syscall.ENXIO) {
				t.Errorf("%+v, whence %d: got %d, %v", c, whence, got, err)
			}
		}
	}
}

func TestDamage(t *testing.T) {
	image := mkfs.New(t, mkfs.Options{})
	image.WriteFile("sound", []byte("sound"))
	image.WriteFile("lost", []byte("lost")).Clear()
	dir := image.Mkdir("dir")
	for i := range 60 {
		dir.WriteFile(fmt.Sprint("file", i), nil)
	}
	image.Sync()
	runs, _ := dir.Map()
	image.Patch(runs[0].Offset+512, bytes.Repeat([]byte{0xff}, 512))
	s := start(t, config{Source: image.Path})

	for range 2 {
		if _, err := os.Lstat(s.path("lost")); !errors.Is(err, syscall.EIO) {
			t.Errorf("a name without an inode: %v", err)
		}
	}
	if entries, err := os.ReadDir(s.path("dir")); len(entries) < 20 || !errors.Is(err, syscall.EIO) {
		t.Errorf("a damaged directory: %d entries, %v", len(entries), err)
	}
	s.wantFile("dir/file0", nil)
	s.wantFile("sound", []byte("sound"))
	if s.stop(); strings.Count(s.log, `"lost"`) != 1 {
		t.Errorf("logged %q", s.log)
	}
}

func TestTreeSourceChanges(t *testing.T) {
	image := mkfs.New(t, mkfs.Options{})
	image.Mkdir("dir").WriteFile("read", dumptest.Noise(1, 5000))
	image.WriteFile("unread", dumptest.Noise(2, 5000))
	image.Advance(time.Hour)
	image.Sync()
	c := config{Source: rawImage(t, testenv.ReadFile(t, image.Path)), CacheDir: cacheDir(t)}
	s := start(t, c)
	s.wantFile("dir/read", dumptest.Noise(1, 5000))
	unread := s.open("unread")

	image.At("unread").WriteAt(dumptest.Noise(3, 5000), 0)
	image.Sync()
	writeImage(t, c.Source, testenv.ReadFile(t, image.Path))
	if _, err := unread.Read(make([]byte, 1)); !isStaleOrEIO(err) {
		t.Errorf("got %v", err)
	}
	s.wantStale("dir/read")
	start(t, c).wantFile("unread", dumptest.Noise(3, 5000))
}

func TestListingReadsNoData(t *testing.T) {
	image, names := nestedImage(t)
	s := start(t, config{Source: image.Path})
	var found []string
	must(t, filepath.WalkDir(s.dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			found = append(found, path)
			_, err = e.Info()
		}
		return err
	}))
	listed := s.stop()
	idle := start(t, config{Source: image.Path}).stop()
	if extra := listed.MissBytes - idle.MissBytes; len(found) != len(names) || extra > nestedDirs*512 {
		t.Errorf("found %d of %d files, and read %d bytes for it", len(found), len(names), extra)
	}
}
