// Package pagecache moves single files into and out of the host's page cache, and reports how much of them is
// there. It needs no privilege.
package pagecache

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

var errHidden = errors.New("this host does not tell what its page cache holds")

// Ensure loads or drops the files at path, and checks that no more than the tolerated share of their pages is in the wrong
// state. The error refers to the files as what.
func Ensure(what, path string, resident bool, tolerance float64) error {
	move := Drop
	if resident {
		move = Load
	}
	var share float64
	err := move(path)
	if err == nil {
		share, err = Resident(path)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the state of %s is unknown: %w", what, err)
	case resident && share < 1-tolerance:
		return fmt.Errorf("the page cache takes only %.0f%% of %s", math.Floor(100*share), what)
	case !resident && share > tolerance:
		return fmt.Errorf("%s cannot be dropped from the page cache, as on tmpfs", what)
	}
	return nil
}

// Drop asks the host to evict the pages of a file, or of the files below a directory. It has no effect on tmpfs.
func Drop(path string) error {
	return eachFile(path, func(f *os.File, _ int64) error {
		// Dirty pages cannot be evicted. A read-only file system has none, and may refuse the sync.
		_ = f.Sync()
		return drop(f)
	})
}

// Load reads a file, or the files below a directory, into the page cache.
func Load(path string) error {
	return eachFile(path, func(f *os.File, _ int64) error {
		_, err := io.Copy(io.Discard, f)
		return err
	})
}

// Resident returns the share, from 0 to 1, of a file or of the files below a directory that the page cache holds.
func Resident(path string) (float64, error) {
	var held, all int64
	page := int64(os.Getpagesize())
	err := eachFile(path, func(f *os.File, size int64) error {
		pages := (size + page - 1) / page
		n, err := residentPages(f, pages)
		held, all = held+n, all+pages
		return err
	})
	return float64(held) / float64(max(all, 1)), err
}

// eachFile calls use for a file, or for each regular file below a directory. It follows a symbolic link only at path itself.
func eachFile(path string, use func(f *os.File, size int64) error) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return filepath.WalkDir(path+"/", func(path string, e fs.DirEntry, err error) error {
			if err != nil || !e.Type().IsRegular() {
				return err
			}
			return eachFile(path, use)
		})
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f, info.Size())
}
