package restore_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// hostHas skips the test if the host cannot store an attribute. It skips even in CI, where no set-up could change that.
func hostHas(t *testing.T, name, value string) {
	if err := unix.Setxattr(save(t, nil), name, []byte(value), 0); errors.Is(err, unix.ENOTSUP) {
		t.Skipf("the temporary directory cannot hold %s", name)
	}
}

func (o *outcome) hasAttribute(path, name, want string) *outcome {
	o.t.Helper()
	value := make([]byte, 4096)
	n, err := unix.Getxattr(o.path(path), name, value)
	if err != nil || string(value[:n]) != want {
		o.t.Errorf("%s of %s is %q, want %q: %v", name, path, value[:max(n, 0)], want, err)
	}
	return o
}

func TestAttributesOfReadOnlyFilesWithoutRoot(t *testing.T) {
	hostHas(t, "user.k", "val")
	asUser(t)
	attributed := func(n *node) {
		n.area = []byte("\x10\x00\x00\x00\x01\x05\x01kval\x00\x00\x00\x00\x00" + "\x08\x00\x00\x00\x02\x00\x01s")
	}
	must(t, os.WriteFile("archive", build(t, level(0, 1, 0),
		dir(2, name("f", 3)).with(attributed), file(3, "x").chmod(0o444).with(attributed)), 0o600))
	run(t, restore.Target{Dir: "out"}, "archive").succeeds("extended attributes or ACLs not set").
		hasAttribute(".", "user.k", "val").hasAttribute("f", "user.k", "val").hasMode("f", 0o444)
}

func TestFreeBSDACLBecomesALinuxACL(t *testing.T) {
	const none = "\xff\xff\xff\xff"
	const want = "\x02\x00\x00\x00" + "\x01\x00\x06\x00" + none + "\x02\x00\x04\x00\xe8\x03\x00\x00" + "\x02\x00\x04\x00\xe9\x03\x00\x00" +
		"\x04\x00\x00\x00" + none + "\x10\x00\x04\x00" + none + "\x20\x00\x00\x00" + none
	hostHas(t, "system.posix_acl_access", want)
	archive := throughPipe(t, emptyHugeFile(t, ufstest.Corpus(t, "freebsd-ufs2-le-acl")))
	extract(t, archive).succeeds().hasAttribute("acls", "system.posix_acl_access", want)
}

func TestFlagsAreSetOrNoted(t *testing.T) {
	flagged := func(flags uint32) string {
		return full(t, dir(2, name("f", 3)), file(3, "").with(func(n *node) { n.Flags = flags }))
	}
	extract(t, flagged(ufs.FlagOpaque)).succeeds("file flags not set (unsupported operation): ./f")

	o := extract(t, flagged(ufs.FlagNoDump))
	f, err := os.Open(o.path("f"))
	must(t, err)
	defer f.Close()
	const noDump = 0x40
	flags, err := unix.IoctlGetUint32(int(f.Fd()), unix.FS_IOC_GETFLAGS)
	if err != nil {
		t.Skipf("the temporary directory has no file flags: %v", err)
	}
	if flags&noDump == 0 {
		t.Errorf("flags %#x after:\n%s", flags, o)
	}
}

func command(t *testing.T, tool string, args ...string) {
	t.Helper()
	if out, err := exec.Command(testenv.Tool(t, tool), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, out)
	}
}

func TestVolumesOfDebiansDump(t *testing.T) {
	testenv.Root(t)
	hostHas(t, "user.k", "v")
	tree, work := t.TempDir(), t.TempDir()
	in := func(name string) string { return filepath.Join(tree, name) }
	long := strings.Repeat("v", 900)
	must(t, os.Mkdir(in("d"), 0o750), os.Mkdir(in("lost+found"), 0o700),
		os.WriteFile(in("d/big"), bytes.Repeat([]byte("0123456"), 100_000), 0o640), os.Link(in("d/big"), in("link")),
		os.WriteFile(in("sparse"), []byte("x"), 0o600), os.Truncate(in("sparse"), 3<<20), os.Symlink("d/big", in("soft")),
		unix.Mknod(in("null"), unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3))), unix.Mknod(in("wide"), unix.S_IFCHR|0o600, int(unix.Mkdev(4, 300))),
		unix.Setxattr(in("d"), "user.k", []byte("v"), 0), unix.Setxattr(in("link"), "user.long", []byte(long), 0))
	image := filepath.Join(work, "ext4")
	command(t, "mke2fs", "-qF", "-t", "ext4", "-d", tree, image, "8M")
	command(t, "dump", "-0", "-q", "-B", "300", "-M", "-D", filepath.Join(work, "dates"), "-f", filepath.Join(work, "v"), dumptest.Device(t, image))

	volumes := []string{filepath.Join(work, "v003"), filepath.Join(work, "v001"), filepath.Join(work, "v002")}
	verify(t, "", volumes...).succeeds("on 3 volumes", "no checksum")
	out := extract(t, volumes...).succeeds().hasAttribute("d", "user.k", "v").hasAttribute("link", "user.long", long).dir
	madeByMkfs := func(r ufstest.Row) bool { return r.Path == "." || r.Path == "./lost+found" }
	if diff := ufstest.ReadTree(t, tree).Without(madeByMkfs).Diff(ufstest.ReadTree(t, out).Without(madeByMkfs)); diff != "" {
		t.Error(diff)
	}
}
