// Package ufstest gives tests their volumes and their expected results: the public corpus, the series of nights,
// and manifests that describe a listing, a directory tree or an image.
package ufstest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// CorpusVolumes names the corpus images that are bare volumes and have a listing.
var CorpusVolumes = []string{
	"darwin-ufs1-be",
	"freebsd-ufs2-be-bigdir",
	"freebsd-ufs2-le-acl",
	"freebsd-ufs2-le-bigdir",
	"freebsd-ufs2-le-nosoftdep",
	"freebsd-ufs2-le-xattr",
	"ufs1-le-symlinks",
	"ufs1-le-unclean",
	"ufs2-le-small",
}

// Corpus returns the path of a fresh copy of a corpus image, or of a corpus archive if name ends in ".dump".
func Corpus(t testing.TB, name string) string {
	t.Helper()
	if filepath.Ext(name) != ".dump" {
		name += ".img"
	}
	return unpacked(t, testenv.Shared(t, "corpus", name+".zst"), name)
}

// CorpusListing returns the expected contents of a corpus volume.
func CorpusListing(t testing.TB, name string) Manifest {
	t.Helper()
	return ParseManifest(t, string(testenv.ReadFile(t, testenv.Shared(t, "corpus", name+".tsv"))))
}

// Sample returns the path of a fresh copy of the project's own sample volume.
func Sample(t testing.TB) string {
	t.Helper()
	return unpacked(t, filepath.Join(testenv.Checkout(), "testdata", "sample.img.zst"), "sample.img")
}

func unpacked(t testing.TB, packed, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, Unpack(packed, path))
	return path
}

// Unpack decompresses the zstd file packed to a sparse file at path.
func Unpack(packed, path string) error {
	return WriteSparse(path, func(w io.Writer) (int64, error) { return decompress(packed, w) })
}

func decompress(packed string, w io.Writer) (int64, error) {
	in, err := os.Open(packed)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	// In its low-memory mode, the decoder would move its whole history buffer for every block.
	r, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	if err != nil {
		return 0, err
	}
	defer r.Close()
	n, err := r.WriteTo(w)
	if err != nil {
		err = fmt.Errorf("unpacking %s: %w", packed, err)
	}
	return n, err
}

// WriteSparse creates or truncates the file at path, and stores what writeTo produces, with holes in place of zeros.
func WriteSparse(path string, writeTo func(io.Writer) (int64, error)) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	size, err := writeTo(&sparseWriter{file: out})
	return errors.Join(err, out.Truncate(size), out.Close())
}

type sparseWriter struct {
	file   *os.File
	offset int64
}

var zeros [64 << 10]byte

func isZero(p []byte) bool { return bytes.Equal(p, zeros[:len(p)]) }

func (w *sparseWriter) Write(p []byte) (int, error) {
	for at := 0; at < len(p); at += len(zeros) {
		if part := p[at:min(at+len(zeros), len(p))]; !isZero(part) {
			if _, err := w.file.WriteAt(part, w.offset+int64(at)); err != nil {
				return at, err
			}
		}
	}
	w.offset += int64(len(p))
	return len(p), nil
}

// BadDisk counts reads, and fails every read that includes the byte at offset Bad.
type BadDisk struct {
	io.ReaderAt
	Bad   int64
	Reads int
}

func (d *BadDisk) ReadAt(p []byte, offset int64) (int, error) {
	d.Reads++
	if offset <= d.Bad && d.Bad < offset+int64(len(p)) {
		return 0, syscall.EIO
	}
	return d.ReaderAt.ReadAt(p, offset)
}
