package ufstest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// ReadTree describes the tree at dir.
func ReadTree(t testing.TB, dir string) Manifest {
	t.Helper()
	var m Manifest
	dir = filepath.Clean(dir)
	buf := make([]byte, 128<<10)
	testenv.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content string
		switch info.Mode().Type() {
		case 0:
			content, err = digestFile(path, info.Size(), buf)
		case fs.ModeSymlink:
			content, err = os.Readlink(path)
		}
		m = append(m, NewRow("."+path[len(dir):], hostAttr(info), content))
		return err
	}))
	return m.Sorted()
}

func hostAttr(info fs.FileInfo) *ufs.Attr {
	st := info.Sys().(*syscall.Stat_t)
	return &ufs.Attr{
		Mode: ufs.Mode(st.Mode), Links: int32(st.Nlink), UID: st.Uid, GID: st.Gid, Size: info.Size(),
		Mtime: ufs.Time{Sec: info.ModTime().Unix()},
		Rdev:  uint64(st.Rdev), //nolint:unconvert // The type of Rdev differs between systems.
	}
}

func digestFile(path string, size int64, buf []byte) (string, error) {
	const seekData = 3 // This is SEEK_DATA on Linux and FreeBSD.
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := NewDigest(size)
	for offset := int64(0); offset < size; offset += int64(len(buf)) {
		if size > hugeFile {
			if offset, err = file.Seek(offset, seekData); errors.Is(err, syscall.ENXIO) {
				break
			} else if err != nil {
				return "", err
			}
		}
		part := buf[:min(int64(len(buf)), size-offset)]
		if _, err := file.ReadAt(part, offset); err != nil {
			return "", &fs.PathError{Op: "read", Path: path, Err: err}
		}
		digest.Add(offset, part)
	}
	return digest.Sum(), nil
}
