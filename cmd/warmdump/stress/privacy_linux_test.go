package stress

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestExposedDirectoryIsNotUsed(t *testing.T) {
	image := mixedVolume(t, 1, 1).Path
	for name, expose := range map[string]func(t *testing.T, dir string) error{
		"another user's": func(t *testing.T, dir string) error {
			testenv.Root(t)
			return os.Chown(dir, 4242, 4242)
		},
		"group-writable": func(_ *testing.T, dir string) error { return os.Chmod(dir, 0o770) },
		"like /tmp":      func(_ *testing.T, dir string) error { return os.Chmod(dir, 0o777|fs.ModeSticky) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			v := s.reference(image)
			link := filepath.Join(s.dir, "link")
			must(t, os.Mkdir(s.cache, 0o700), expose(t, s.cache), os.Symlink(s.cache, link))
			for _, path := range []string{s.cache, link} {
				if o := s.dumpAndCompare(v, "--cache-dir", path); len(o.cacheLines()) != 1 {
					t.Errorf("want one line about the cache:\n%s", o.log)
				}
			}
			if files := s.cacheFiles(""); len(files) > 0 {
				t.Errorf("the directory was used for %q", files)
			}
		})
	}
}

func TestPlantedLinksAreNotFollowed(t *testing.T) {
	s := newSite(t)
	v := s.reference(mixedVolume(t, 1, 1).Path)
	s.dumpAndCompare(v, "--cache-size", "1G")
	names := append(s.cacheFiles(""), s.cacheFile(".index")+".new")
	victim, absent := filepath.Join(s.dir, "victim"), filepath.Join(s.dir, "absent")
	precious := []byte("precious\n")
	must(t, os.WriteFile(victim, precious, 0o600))
	for kind, plant := range map[string]func(path string) error{
		"a symlink":          func(path string) error { return os.Symlink(victim, path) },
		"a dangling symlink": func(path string) error { return os.Symlink(absent, path) },
		"a hard link":        func(path string) error { return os.Link(victim, path) },
	} {
		for _, path := range names {
			t.Log(kind, "as", filepath.Base(path))
			for _, purgeFirst := range []bool{true, false} {
				must(t, os.RemoveAll(path), plant(path))
				if purgeFirst {
					s.run("cache", "purge", "--all")
				}
				s.dumpAndCompare(v, "--cache-size", "1G")
				wantContents(t, victim, precious)
				if _, err := os.Lstat(absent); err == nil {
					t.Fatal("the link's target was created")
				}
			}
			must(t, os.RemoveAll(path))
		}
	}
}

func TestLooseUmask(t *testing.T) {
	s := newSite(t)
	image := mixedVolume(t, 1, 1).Path
	top := s.cache
	s.cache = filepath.Join(top, "made", "on", "the", "way")
	defer unix.Umask(unix.Umask(0))
	s.dump(image, "-0u", "--cache-size", "1G")
	s.cacheFile(".cache") // This fails the test if nothing was cached.
	for _, dir := range []string{top, s.dumpdates + ".warmdump"} {
		must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has mode %v", path, info.Mode())
			}
			return err
		}))
	}
	if info, err := os.Stat(s.dumpdates); err != nil || info.Mode().Perm()&0o002 != 0 {
		t.Errorf("dumpdates is missing or writable by anyone: %v", err)
	}
}
