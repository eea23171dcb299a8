// Package ufstest gives tests their volumes and their oracles: the public corpus, the series of
// nights, and manifests of what a listing, a directory tree or an image holds.
package ufstest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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

// Corpus returns the path of a fresh copy of an image of the corpus, or of an archive if name ends in ".dump".
func Corpus(t testing.TB, name string) string {
	t.Helper()
	if filepath.Ext(name) != ".dump" {
		name += ".img"
	}
	return unpacked(t, testenv.Shared(t, "corpus", name+".zst"), name)
}

// CorpusListing returns what a volume of the corpus holds.
func CorpusListing(t testing.TB, name string) Manifest {
	t.Helper()
	text, err := os.ReadFile(testenv.Shared(t, "corpus", name+".tsv"))
	check(t, err)
	m, err := ParseManifest(string(text))
	check(t, err)
	return m
}

// Sample returns the path of a fresh copy of the project's own sample volume.
func Sample(t testing.TB) string {
	t.Helper()
	return unpacked(t, filepath.Join(testenv.Checkout(), "testdata", "sample.img.zst"), "sample.img")
}

func unpacked(t testing.TB, packed, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, Unpack(packed, path))
	return path
}

// Unpack decompresses the zstd file packed to a sparse file at path.
func Unpack(packed, path string) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	w := &sparseWriter{file: out}
	return errors.Join(decompress(packed, w), out.Truncate(w.offset), out.Close())
}

func decompress(packed string, w io.Writer) error {
	in, err := os.Open(packed)
	if err != nil {
		return err
	}
	defer in.Close()
	// With little memory, the decoder would move its whole window for every block.
	r, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := r.WriteTo(w); err != nil {
		return fmt.Errorf("unpacking %s: %w", packed, err)
	}
	return nil
}

// sparseWriter leaves a hole for each stretch of zeros.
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

func check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}
