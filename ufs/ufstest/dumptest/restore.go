package dumptest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// Chain returns the recorded archives that a restore needs, oldest first.
func (h *Host) Chain() (archives []string) {
	for _, r := range h.recorded {
		if r != nil && r.Base.IsZero() {
			archives = nil
		}
		if r != nil {
			archives = append(archives, r.Archive)
		}
	}
	return archives
}

// Restores checks that the chain restores to the tree want, and that no problems are reported.
func (h *Host) Restores(want ufstest.Manifest) {
	h.t.Helper()
	if log, err := h.Salvages(want); err != nil {
		h.t.Fatalf("restoring: %v\n%s", err, log)
	}
}

// Salvages is like Restores, but returns any problems that the restore reports.
// The comparison leaves out the paths in except, and everything below them.
func (h *Host) Salvages(want ufstest.Manifest, except ...string) (log string, problems error) {
	h.t.Helper()
	dir := filepath.Join(h.scratch, "restored")
	defer os.RemoveAll(dir)
	_, problems = restore.Restore(h.t.Context(),
		restore.Options{Archives: h.Chain(), Log: func(line string) { log += line + "\n" }}, restore.Target{Dir: dir})
	if problems != nil && !errors.Is(problems, restore.ErrProblems) {
		h.t.Fatal(problems)
	}
	if diff := Differences(want, ufstest.ReadTree(h.t, dir), except...); diff != "" {
		h.t.Fatalf("the chain restores to another tree:\n%s\n%s", diff, log)
	}
	return log, problems
}

// Differences compares a restored tree with the one that was dumped, ignoring what this user cannot restore on
// this host. It leaves out the paths in except, and everything below them.
func Differences(want, got ufstest.Manifest, except ...string) string {
	var ignore []ufstest.Column
	if os.Geteuid() != 0 {
		ignore = append(ignore, ufstest.UID, ufstest.GID, ufstest.Mode)
	}
	if len(except) > 0 {
		ignore = append(ignore, ufstest.Links)
	}
	// Only root can create devices, and the stock restore makes no sockets.
	leftOut := func(r ufstest.Row) bool {
		return r.Type == "s" || os.Geteuid() != 0 && (r.Type == "c" || r.Type == "b") ||
			slices.ContainsFunc(except, func(path string) bool { return strings.HasPrefix(r.Path+"/", path+"/") })
	}
	want, got = want.Without(leftOut), got.Without(leftOut)
	for _, tree := range []ufstest.Manifest{want, got} {
		for i := range tree {
			if tree[i].Type == "l" {
				tree[i].Mode = "" // Linux stores no permissions for a symlink.
			}
		}
	}
	return want.Diff(got, ignore...)
}

// AsStock removes warmdump's additions from a single-volume archive, in place.
func AsStock(archive []byte) []byte {
	var h tape.Header
	for rest := archive; len(rest) > 0 && h.Decode(rest) == nil; rest = rest[(1+h.DataRecords())*tape.RecordSize:] {
		h.Marks = 0
		h.Encode(rest)
	}
	return archive
}

// File is an inode of an archive. Data has its contents without the holes.
type File struct {
	*tape.File
	Data []byte
}

// Reader opens the run's archive until the test ends.
func (r *Run) Reader() *tape.Reader {
	r.t.Helper()
	v, err := tape.OpenVolume(r.Archive)
	testenv.Must(r.t, err)
	r.t.Cleanup(v.Close)
	reader := tape.NewReader(r.t.Context(), []*tape.Volume{v}, func(err error) { r.t.Error(err) })
	r.t.Cleanup(reader.Close)
	return reader
}

// Files reads the run's archive.
func (r *Run) Files() map[ufs.Ino]File {
	r.t.Helper()
	reader, files := r.Reader(), map[ufs.Ino]File{}
	for f := reader.Next(); f != nil; f = reader.Next() {
		file := File{File: f}
		for _, data := range reader.Data() {
			file.Data = append(file.Data, data...)
		}
		files[f.Ino] = file
	}
	return files
}
