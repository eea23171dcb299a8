package mount

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// writeImage returns once the file is old enough to have an identity.
func writeImage(t *testing.T, path string, data []byte) string {
	must(t, os.WriteFile(path, data, 0o600))
	src, err := source.Open(path)
	must(t, err)
	defer src.Close()
	testenv.Await(t, "the image has settled", func() bool { _, ok := src.Identity(); return ok })
	return path
}

func rawImage(t *testing.T, data []byte) string {
	return writeImage(t, filepath.Join(t.TempDir(), "image"), data)
}

func TestRawShowsAnyBytes(t *testing.T) {
	for _, size := range []int{0, 1, blockSize, 9<<20 + 77} {
		data := dumptest.Noise(1, size)
		s := start(t, config{Raw: true, Source: rawImage(t, data)})
		var readers sync.WaitGroup
		for seed := range uint64(4) {
			disk := s.open("disk")
			readers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 30 {
					offset, p := random.IntN(size+1), make([]byte, random.IntN(3*blockSize))
					if n, err := disk.ReadAt(p, int64(offset)); !bytes.Equal(p[:n], data[offset:min(size, offset+len(p))]) {
						t.Errorf("%d bytes at %d are wrong: %v", len(p), offset, err)
					}
				}
			})
		}
		readers.Wait()
		s.wantFile("disk", data)
		if stats := s.stop(); stats.MissBytes != int64(size) {
			t.Errorf("%d bytes were read for a source of %d", stats.MissBytes, size)
		}
	}
}

// readDisk reads the whole disk in a new mount, and checks that the source was read only if warm is false.
func readDisk(t *testing.T, c config, data []byte, warm bool) (log string) {
	t.Helper()
	s := start(t, c)
	s.wantFile("disk", data)
	if stats := s.stop(); (stats.SourceBytes == 0) != warm {
		t.Errorf("want warm = %v, got %+v\n%s", warm, stats, s.log)
	}
	return s.log
}

func TestRawPersistsForAnUnchangedImage(t *testing.T) {
	old, changed := dumptest.Noise(1, 1<<20), dumptest.Noise(2, 1<<20)
	c := config{Raw: true, Source: rawImage(t, old), CacheDir: cacheDir(t)}
	readDisk(t, c, old, false)
	readDisk(t, c, old, true)
	c.Refresh = true
	readDisk(t, c, old, false)
	c.Refresh = false
	readDisk(t, c, old, true)

	writeImage(t, c.Source, changed)
	if log := readDisk(t, c, changed, false); !strings.Contains(log, "starting cold") {
		t.Errorf("logged %q", log)
	}
}

func TestRawPersistsUnderANamedVersion(t *testing.T) {
	old, changed := dumptest.Noise(1, 1<<20), dumptest.Noise(2, 1<<20)
	c := config{Raw: true, Source: rawImage(t, old), CacheDir: cacheDir(t), Version: "monday"}
	readDisk(t, c, old, false)
	c.Source = rawImage(t, old)
	readDisk(t, c, old, true)
	c.Source, c.Version = rawImage(t, changed), "tuesday"
	readDisk(t, c, changed, false)
}

func TestRawDeviceNeedsAVersion(t *testing.T) {
	data := dumptest.Noise(1, 1<<20)
	c := config{Raw: true, Source: dumptest.Device(t, rawImage(t, data)), CacheDir: cacheDir(t)}
	for range 2 {
		if log := readDisk(t, c, data, false); !strings.Contains(log, "RAM only") {
			t.Errorf("logged %q", log)
		}
	}
	c.Version = "monday"
	readDisk(t, c, data, false)
	readDisk(t, c, data, true)
}

func TestRawSourceChanges(t *testing.T) {
	old, changed := dumptest.Noise(1, 16<<20), dumptest.Noise(2, 16<<20)
	c := config{Raw: true, Source: rawImage(t, old), CacheDir: cacheDir(t), Version: "monday"}
	s := start(t, c)
	disk, p := s.open("disk"), make([]byte, 512)
	_, err := disk.ReadAt(p, 0)
	must(t, err)

	writeImage(t, c.Source, changed)
	if _, err := disk.ReadAt(p, 12<<20); !isStaleOrEIO(err) {
		t.Errorf("got %v", err)
	}
	s.wantStale("disk")

	// Nothing of the new contents was stored under the old version.
	writeImage(t, c.Source, old)
	start(t, c).wantFile("disk", old)
}

func isStaleOrEIO(err error) bool {
	return errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.EIO)
}

// wantStale waits until the kernel has dropped a file from its cache, ends the mount, and checks its log.
func (s *server) wantStale(name string) {
	s.t.Helper()
	testenv.Await(s.t, name+" is stale", func() bool {
		_, err := os.Stat(s.path(name))
		return errors.Is(err, syscall.ESTALE)
	})
	if s.stop(); strings.Count(s.log, "the source has changed") != 1 {
		s.t.Errorf("logged %q", s.log)
	}
}

func TestBadSectorFailsOnlyOverlappingReads(t *testing.T) {
	err := &tier.UnreadError{Extents: []tier.Extent{{Offset: 8192, Length: 512}}, Err: syscall.EIO}
	for offset, want := range map[int64]bool{4096: true, 4097: false, 8703: false, 8704: true} {
		if failedElsewhere(err, offset, 4096) != want {
			t.Errorf("a read at %d: want %v", offset, want)
		}
	}
	if failedElsewhere(tier.ErrChanged, 0, 1) {
		t.Error("a change of the source was taken for a bad sector")
	}
}

func TestEndsWhileBusy(t *testing.T) {
	s := start(t, config{Raw: true, Source: rawImage(t, dumptest.Noise(1, 32<<20)), CacheDir: cacheDir(t)})
	disk, p := s.open("disk"), make([]byte, 512)
	_, err := disk.ReadAt(p, 0)
	must(t, err)
	s.stop()
	if _, err := disk.ReadAt(p, 30<<20); err == nil {
		t.Error("a read after the end did not fail")
	}
}

func TestEndsWhenUnmounted(t *testing.T) {
	data := dumptest.Noise(1, 1<<20)
	c := config{Raw: true, Source: rawImage(t, data), CacheDir: cacheDir(t)}
	s := start(t, c)
	s.wantFile("disk", data)
	must(t, detach(s.dir))
	s.wait()
	readDisk(t, c, data, true)
}

func TestMountOptions(t *testing.T) {
	image := rawImage(t, dumptest.Noise(1, 512))
	for _, allowOther := range []bool{false, true} {
		if allowOther {
			testenv.Root(t)
		}
		s := start(t, config{Raw: true, Source: image, AllowOther: allowOther})
		table := testenv.ReadFile(t, "/proc/self/mountinfo")
		_, line, _ := strings.Cut(string(table), filepath.Base(filepath.Dir(s.dir))+"/"+filepath.Base(s.dir)+" ")
		line, _, _ = strings.Cut(line, "\n")
		if !strings.HasPrefix(line, "ro,nosuid,nodev") || strings.Contains(line, "allow_other") != allowOther || strings.Contains(line, "default_permissions") != allowOther {
			t.Errorf("mounted with %q", line)
		}
		if err := os.WriteFile(s.path("disk"), nil, 0o600); !errors.Is(err, syscall.EROFS) {
			t.Errorf("a write: %v", err)
		}
		if info, err := os.Stat(s.path("disk")); err != nil || info.Mode() != 0o400 {
			t.Errorf("the file of a private image: %v, %v", info, err)
		}
	}
}

func TestBadMountPoints(t *testing.T) {
	dir := t.TempDir()
	cache := tier.Open(tier.Options{Dir: dir + "/not/yet"})
	for point, want := range map[string]string{dir + "/none": "no such file", rawImage(t, nil): "not a directory", dir: "would hide the cache"} {
		o := Options{Dir: point, Cache: cache}
		if err := o.checkDir(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
