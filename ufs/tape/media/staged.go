package media

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"warmdump/ufs/display"
	"warmdump/ufs/tape"
)

const lastGoodSuffix = ".last-good"

// stagedFile is a volume under a temporary name. It stays open and locked until
// it is published, which tells it from what a killed dump has left behind.
type stagedFile struct {
	*file
	target    target
	records   bool // it is not compressed
	published bool
}

// hiddenName returns a name beside path, short enough for any file system.
func hiddenName(path, suffix string) (dir, name string) {
	dir, base := filepath.Split(path)
	return dir, "." + strings.ToValidUTF8(base[:min(len(base), 200)], "") + ".warmdump-" + suffix
}

func stage(t target, records bool) (*stagedFile, error) {
	dir, prefix := hiddenName(t.path, "partial-")
	removeAbandoned(dir, prefix)
	f, err := os.CreateTemp(dir, prefix+"*")
	if err != nil {
		return nil, err
	}
	_ = lock(f) // where there are no locks, nothing is taken for abandoned either
	return &stagedFile{file: newFile(f), target: t, records: records}, nil
}

func lock(f *os.File) error {
	return control(f, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
}

func removeAbandoned(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if f, err := os.OpenFile(dir+entry.Name(), os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0); err == nil {
			if lock(f) == nil {
				_ = os.Remove(f.Name())
			}
			_ = f.Close()
		}
	}
}

func (f *stagedFile) finish() error {
	// A disk that filled up may have taken part of a record.
	if part := f.to % tape.RecordSize; f.records && part != 0 {
		if err := f.Truncate(f.to - part); err != nil {
			return err
		}
	}
	return f.sync()
}

func (f *stagedFile) abort() {
	if !f.published {
		_ = os.Remove(f.Name())
	}
	_ = f.Close()
}

// publish renames the file into place. A note beside a damaged archive keeps a
// second damaged dump from taking it for the last good one.
func (f *stagedFile) publish(damaged bool, log func(string)) error {
	path := f.target.path
	dir, note := hiddenName(path, "damaged")
	if damaged {
		noted, _ := os.Readlink(dir + note)
		if old := fingerprint(path); old != "" && old != noted {
			if err := os.Rename(path, path+lastGoodSuffix); err != nil {
				return err
			}
			log("The previous archive is kept as " + display.Text(path+lastGoodSuffix))
		}
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	f.published = true
	if err := f.Close(); err != nil {
		return err
	}
	_ = os.Remove(dir + note)
	if damaged {
		// A link is made in one step, and never through another's link.
		if err := os.Symlink(fingerprint(path), dir+note); err != nil {
			log("Move " + display.Text(path+lastGoodSuffix) + " away: the next damaged dump would replace it")
		}
	}
	return syncDir(dir)
}

// fingerprint tells one archive at path from the next. It is empty if there is none.
func fingerprint(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	// A drop box cannot be opened, and some network file systems sync only files.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
