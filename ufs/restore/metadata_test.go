package restore_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
)

func TestTimesHaveNanoseconds(t *testing.T) {
	atime, mtime := time.Unix(-86400, 1), time.Unix(2e9, 123456789)
	timed := func(n *node) {
		n.Atime, n.Mtime = ufs.Time{Sec: atime.Unix(), Nsec: 1}, ufs.Time{Sec: mtime.Unix(), Nsec: 123456789}
	}
	o := extract(t, full(t, dir(2, name("f", 3), name("l", 4), name("p", 5)).with(timed),
		file(3, "x").with(timed), symlink(4, "nowhere").with(timed), inode(5, ufs.TypeFIFO|0o600, "").with(timed))).succeeds()
	for _, name := range []string{"f", "l", "p", "."} {
		var st unix.Stat_t
		must(t, unix.Lstat(o.path(name), &st))
		if st.Mtim.Nano() != mtime.UnixNano() || name != "." && st.Atim.Nano() != atime.UnixNano() {
			t.Errorf("%s has times %v and %v", name, st.Atim, st.Mtim)
		}
	}
}

func TestHolesStayHoles(t *testing.T) {
	const size = 64 << 20
	o := extract(t, full(t, dir(2, name("f", 3)), file(3, "x").with(func(n *node) { n.Size = size }))).succeeds()
	var st unix.Stat_t
	must(t, unix.Stat(o.path("f"), &st))
	if st.Size != size || st.Blocks*512 > size/8 {
		t.Errorf("size %d, in %d sectors", st.Size, st.Blocks)
	}
}

// asUser runs the whole process as an ordinary user until the test ends, in a new working directory.
func asUser(t *testing.T) {
	const nobody = 65534
	t.Chdir(scratch(t))
	if os.Geteuid() != 0 {
		return
	}
	must(t, os.Chown(".", nobody, nobody), syscall.Seteuid(nobody))
	t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
}

func TestWithoutRoot(t *testing.T) {
	asUser(t)
	foreign := func(n *node) { n.UID, n.GID = 54321, 54321 }
	must(t, os.WriteFile("archive", build(t, level(0, 1, 0),
		dir(2, name("a", 3), name("b", 4), name("su", 7), name("tty", 8)).chmod(0o555),
		dir(3, name("f", 6), name("in", 5)).chmod(0), dir(4, name("link", 6)).chmod(0), dir(5).chmod(0),
		file(6, "x").chmod(0), file(7, "su").chmod(0o6755).with(foreign),
		inode(8, ufs.TypeChar|0o600, "").with(func(n *node) { n.Rdev = 1<<8 | 3 })), 0o600))
	var o *outcome
	for _, overwrite := range []bool{false, true} {
		o = run(t, restore.Target{Dir: "out", Overwrite: overwrite}, "archive").
			succeeds("owner not set (operation not permitted)", "set-ID bits dropped", "special files not made").
			hasMode(".", os.ModeDir|0o555).hasMode("a", os.ModeDir).hasMode("su", 0o755)
	}
	openUp("out")
	o.holds("a/ a/f=x a/in/ b/ b/link=x su=su")
	f, _ := os.Stat("out/a/f")
	if link, _ := os.Stat("out/b/link"); !os.SameFile(f, link) {
		t.Error("the hard link is a copy")
	}
}
