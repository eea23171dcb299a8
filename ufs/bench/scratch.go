package bench

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/warmdump/warmdump/diskcache"
)

// makeScratch makes a private directory beside the real cache, so that it is on the same disk. The scratch cache gets the
// real cache's budget.
func (b *bench) makeScratch() error {
	real, err := filepath.Abs(b.Cache.Dir)
	if err != nil {
		return err
	}
	if resolved, err := filepath.EvalSymlinks(real); err == nil {
		real = resolved
	}
	// A missing parent is not made, since it would be left behind.
	for parent := filepath.Dir(real); ; parent = filepath.Dir(parent) {
		b.report.ScratchDir, err = os.MkdirTemp(parent, "warmdump-bench-")
		if !errors.Is(err, fs.ErrNotExist) || parent == filepath.Dir(parent) {
			break
		}
	}
	if err != nil {
		return err
	}
	if onDifferentFileSystems(real, b.report.ScratchDir) {
		b.note("the cache directory is a mount point, so the scratch cache is on another file system; to measure the right one, give --cache-dir a name below it")
	}
	if b.request.Budget = b.Cache.Budget; b.request.Budget == 0 {
		b.request.Budget = list(real).Budget
	}
	return nil
}

func (b *bench) cacheDir() string { return filepath.Join(b.report.ScratchDir, "cache") }

func onDifferentFileSystems(a, b string) bool {
	var one, other syscall.Stat_t
	return syscall.Stat(a, &one) == nil && syscall.Stat(b, &other) == nil && one.Dev != other.Dev
}

// list describes a cache without changing it. The listing is empty if the cache cannot be used.
func list(path string) diskcache.Listing {
	dir, err := diskcache.OpenExisting(path, diskcache.Options{})
	if err != nil {
		return diskcache.Listing{}
	}
	defer dir.Close()
	listing, _ := dir.List()
	return listing
}
