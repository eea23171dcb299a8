package media

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/tape"
)

// stagedFile is a volume under a hidden name. It stays open and locked until it is
// published, which tells it from what a killed dump has left behind.
type stagedFile struct {
	*file
	target  target
	records bool // it is not compressed
}

func stage(t target, records bool) (*stagedFile, error) {
	f, err := createHidden(t.path, partialFile)
	if err != nil {
		return nil, err
	}
	return &stagedFile{file: newFile(f), target: t, records: records}, nil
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

// abort removes the hidden name, which a published file no longer has.
func (f *stagedFile) abort() {
	_ = os.Remove(f.Name())
	_ = f.Close()
}

// syncDirOf makes a file's name durable.
func syncDirOf(path string) error {
	dir, err := os.Open(filepath.Dir(path))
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
