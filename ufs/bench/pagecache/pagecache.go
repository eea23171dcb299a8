// Package pagecache moves single files into and out of the host's page cache,
// and tells how much of them is there. It needs no privilege.
package pagecache

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrHidden is Resident's answer where the host does not tell.
var ErrHidden = errors.New("this host does not tell what its page cache holds")

// Drop asks the host to forget the pages of a file, or of the files below a
// directory. A file system that lives in RAM will not; Resident shows that.
func Drop(path string) error {
	return eachFile(path, func(f *os.File, _ int64) error {
		// Dirty pages would stay. A read-only file system has none, and may refuse.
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

// Resident returns the share, from 0 to 1, of a file or of the files below a
// directory that the page cache holds.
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

// eachFile follows path itself if it is a link, but none below it.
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
