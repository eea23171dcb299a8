package dump_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

var (
	noise = dumptest.Noise
	must  = testenv.Must
	start = time.Date(2020, 6, 1, 9, 0, 0, 0, time.UTC)
)

// site is a small volume, and the host that dumps it.
type site struct {
	*mkfs.FS
	*dumptest.Host
	t *testing.T
}

// newSite starts with etc/motd, etc/rc, home/ann/letter and home/ann/old/diary.
func newSite(t *testing.T, o mkfs.Options) site {
	o.Time = start
	if o.Size == 0 {
		o.Size = 8 << 20
	}
	s := site{mkfs.New(t, o), dumptest.NewHost(t), t}
	s.Mkdir("etc")
	s.MkdirAll("home/ann/old")
	for i, path := range []string{"etc/motd", "etc/rc", "home/ann/letter", "home/ann/old/diary"} {
		s.WriteFile(path, noise(byte(i), 3000))
	}
	return s
}

// evening ends a day with a change to ./clock, so that no other file has the
// dump's own date and is dumped again just for that.
func (s site) evening() {
	s.Advance(time.Hour)
	s.WriteFile("clock", nil)
	s.Advance(time.Hour)
	s.Sync()
	s.Advance(22 * time.Hour)
}

func (s site) night(level int) *dumptest.Run {
	s.t.Helper()
	s.evening()
	return s.Dump(s.Path, level)
}

func (s site) tree() ufstest.Manifest { return ufstest.ReadImage(s.t, s.Path) }

// holds requires that the archive has just these paths, besides the root and ./clock.
func (s site) holds(r *dumptest.Run, paths ...string) {
	s.t.Helper()
	files := r.Files()
	var got []string
	ufstest.OpenImage(s.t, s.Path).Walk(func(path string, in *ufs.Inode) {
		if _, ok := files[in.Ino]; ok && path != "." && path != "./clock" {
			got = append(got, strings.TrimPrefix(path, "./"))
		}
	})
	slices.Sort(got)
	slices.Sort(paths)
	if !slices.Equal(got, paths) {
		s.t.Errorf("the archive holds %q, not %q", got, paths)
	}
}

// stockRestore restores the chain with the host's restore(8), which must report no errors.
func (s site) stockRestore() ufstest.Manifest {
	s.t.Helper()
	dir := s.t.TempDir()
	for _, archive := range s.Chain() {
		restore := exec.Command(testenv.Tool(s.t, "restore"), "-rf", archive)
		restore.Dir = dir
		restore.Env = append(os.Environ(), "TMPDIR="+s.t.TempDir()) // Its scratch files are named only by the dump's date.
		out, err := restore.CombinedOutput()
		if err != nil || strings.Contains(string(out), "bad entry") || strings.Contains(string(out), "cannot remove") {
			s.t.Fatalf("restore: %v\n%s", err, out)
		}
	}
	must(s.t, os.Remove(dir+"/restoresymtable"))
	return ufstest.ReadTree(s.t, dir)
}

// bothRestore requires that our restore and the stock one give this tree.
func (s site) bothRestore(want ufstest.Manifest) {
	s.t.Helper()
	if log, err := s.Salvages(want, "./clock"); err != nil {
		s.t.Fatalf("restoring: %v\n%s", err, log)
	}
	if diff := want.Diff(s.stockRestore(), ufstest.UID, ufstest.GID, ufstest.Links, ufstest.Mtime); diff != "" {
		s.t.Errorf("the stock restore gives another tree:\n%s", diff)
	}
}

// restoreFails requires that restore gives this tree, apart from some paths, and fails saying why.
func (s site) restoreFails(want ufstest.Manifest, saying string, except ...string) {
	s.t.Helper()
	if log, err := s.Salvages(want, append(except, "./clock")...); err == nil || !strings.Contains(log, saying) {
		s.t.Errorf("want a failure with %q, got %v:\n%s", saying, err, log)
	}
}

// reuse removes a file, and makes another that gets its inode number.
func (s site) reuse(old, path string) mkfs.Node {
	s.t.Helper()
	ino := s.At(old).Ino
	s.Remove(old)
	s.Group = int(ino) / s.Super.InodesPerGroup
	file := s.WriteFile(path, noise(99, 5000))
	if file.Ino != ino {
		s.t.Fatal("the inode was not reused")
	}
	return file
}

func below(paths ...string) func(ufstest.Row) bool {
	return func(r ufstest.Row) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(r.Path+"/", "./"+path+"/") })
	}
}

// keeping returns a tree in which these subtrees are as they were.
func keeping(now, then ufstest.Manifest, paths ...string) ufstest.Manifest {
	kept := below(paths...)
	return append(now.Without(kept), then.Without(func(r ufstest.Row) bool { return !kept(r) })...).Sorted()
}
