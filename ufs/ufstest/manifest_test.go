package ufstest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestDiff(t *testing.T) {
	want := Manifest{{Path: "a", Mode: "0644", UID: "0"}, {Path: "b"}, {Path: "huge", Type: "f", Content: "-"}}
	got := Manifest{{Path: "a", Mode: "0600", UID: "1"}, {Path: "c"}, {Path: "huge", Type: "f", Content: "abc"}}
	if diff := want.Diff(got, UID); diff != "a: mode is 0600, want 0644\nb: missing\nc: unexpected" {
		t.Errorf("got:\n%s", diff)
	}
}

func TestTreeAndImageAgree(t *testing.T) {
	fs, dir := mkfs.New(t, mkfs.Options{}), t.TempDir()
	for name, at := range map[string]int64{"odd \\\t name": 70000, "huge": 2*hugeFile + 5} {
		fs.WriteFile(name, nil).WriteAt([]byte("data"), at).Truncate(at + 1<<20)
		file, err := os.Create(filepath.Join(dir, name))
		testenv.Must(t, err)
		_, err = file.WriteAt([]byte("data"), at)
		testenv.Must(t, err, file.Truncate(at+1<<20), file.Close())
	}
	fs.Symlink("a\nb", "link")
	testenv.Must(t, os.Symlink("a\nb", filepath.Join(dir, "link")))
	fs.Sync()
	tree, ignored := ReadTree(t, dir), []Column{Mode, UID, GID, Links, Mtime}
	if diff := tree.Diff(ReadImage(t, fs.Path), ignored...); diff != "" {
		t.Error(diff)
	}
	fs.At("huge").WriteAt([]byte{1}, hugeFile)
	fs.Sync()
	if tree.Diff(ReadImage(t, fs.Path), ignored...) == "" {
		t.Error("a changed byte of a huge file went unseen")
	}
}
