package dumptest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"warmdump/ufs"
	"warmdump/ufs/restore"
	"warmdump/ufs/tape"
	"warmdump/ufs/ufstest"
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

// Restores requires that the chain restores to this tree, without problems.
func (h *Host) Restores(want ufstest.Manifest) {
	h.t.Helper()
	if log, err := h.Salvages(want); err != nil {
		h.t.Fatalf("restoring: %v\n%s", err, log)
	}
}

// Salvages is Restores for a chain that may have problems. It leaves out of the
// comparison the paths given, and what is below them.
func (h *Host) Salvages(want ufstest.Manifest, except ...string) (log string, problems error) {
	h.t.Helper()
	dir := filepath.Join(h.scratch, "restored")
	defer os.RemoveAll(dir)
	_, problems = restore.Restore(h.t.Context(),
		restore.Options{Archives: h.Chain(), Log: func(line string) { log += line + "\n" }}, restore.Target{Dir: dir})
	if problems != nil && !errors.Is(problems, restore.ErrProblems) {
		h.t.Fatal(problems)
	}
	var ignore []ufstest.Column
	if os.Geteuid() != 0 {
		ignore = append(ignore, ufstest.UID, ufstest.GID, ufstest.Mode)
	}
	if len(except) > 0 {
		ignore = append(ignore, ufstest.Links)
	}
	// Only root can make devices, and nobody restores sockets.
	leftOut := func(r ufstest.Row) bool {
		return r.Type == "s" || os.Geteuid() != 0 && (r.Type == "c" || r.Type == "b") ||
			slices.ContainsFunc(except, func(path string) bool { return strings.HasPrefix(r.Path+"/", path+"/") })
	}
	want, got := want.Without(leftOut), ufstest.ReadTree(h.t, dir).Without(leftOut)
	for _, tree := range []ufstest.Manifest{want, got} {
		for i := range tree {
			if tree[i].Type == "l" {
				tree[i].Mode = "" // Linux keeps none
			}
		}
	}
	if diff := want.Diff(got, ignore...); diff != "" {
		h.t.Fatalf("the chain restores to another tree:\n%s\n%s", diff, log)
	}
	return log, problems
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
	check(r.t, err)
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
