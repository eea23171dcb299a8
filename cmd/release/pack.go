package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(content) // Writing to a Buffer cannot fail.
	_ = w.Close()
	return out.Bytes()
}

// writeArchive writes a .tar.gz of the files below the directory top.
func writeArchive(path, top string, files []file) error {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Name: top + "/" + f.path, Mode: int64(f.mode()), Size: int64(len(f.content)), ModTime: time.Now().Truncate(time.Second)}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := w.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), os.WriteFile(path, gzipped(out.Bytes()), 0o644))
}

const debControl = `Package: warmdump
Version: %s
Architecture: %s
Maintainer: the warmdump authors
Section: admin
Priority: optional
Suggests: dump, fuse3
Description: dump(8) for UFS volumes, on a persistent cache
 Writes archives of UFS1 and UFS2 volumes and disk images that the stock restore
 reads, and keeps what it has read in a cache so that the next dump is warm.
`

// writeDeb lays the files out in the new directory tree and packs that.
func writeDeb(path, tree, version, arch string, files []file) error {
	defer syscall.Umask(syscall.Umask(0o022))
	// Debian sorts a version with a tilde before the release itself.
	version = strings.ReplaceAll(strings.TrimPrefix(version, "v"), "-", "~")
	if err := place(tree, file{"DEBIAN/control", fmt.Appendf(nil, debControl, version, arch)}); err != nil {
		return err
	}
	for _, f := range files {
		if strings.HasPrefix(f.path, manDir) {
			f = file{f.path + ".gz", gzipped(f.content)}
		}
		f.path = strings.Replace(f.path, "zsh/site-functions", "zsh/vendor-completions", 1)
		if err := place(filepath.Join(tree, "usr"), f); err != nil {
			return err
		}
	}
	_, err := output(nil, "dpkg-deb", "--root-owner-group", "-Zxz", "--build", tree, path)
	return err
}

func place(dir string, f file) error {
	path := filepath.Join(dir, f.path)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, f.content, f.mode()))
}
