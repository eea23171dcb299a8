package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

var sample = []file{{"bin/warmdump", []byte("program")}, {manDir + "warmdump.8", []byte("page")}}

func expect(t *testing.T, patterns []string, program string, args ...string) {
	t.Helper()
	printed, err := output(nil, program, args...)
	testenv.Must(t, err)
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).Match(printed) {
			t.Errorf("want %s in\n%s", pattern, printed)
		}
	}
}

func TestArchiveIsReadByTar(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.tar.gz")
	testenv.Must(t, writeArchive(path, "top", sample))
	expect(t, []string{`^-rwxr-xr-x .* top/bin/warmdump$`, `^-rw-r--r-- .* top/share/man/man8/warmdump.8$`},
		testenv.Tool(t, "tar"), "-tvzf", path)
}

func TestDebIsReadByDpkg(t *testing.T) {
	dpkg, dir := testenv.Tool(t, "dpkg-deb"), t.TempDir()
	path := filepath.Join(dir, "a.deb")
	testenv.Must(t, writeDeb(path, filepath.Join(dir, "tree"), "v1.2.3-rc1", "arm64", sample))
	expect(t, []string{`^Version: 1.2.3~rc1$`, `^Architecture: arm64$`}, dpkg, "--field", path)
	expect(t, []string{`^-rwxr-xr-x root/root .* ./usr/bin/warmdump$`, `/usr/share/man/man8/warmdump.8.gz$`}, dpkg, "--contents", path)
}

// needDependencies requires that the program's dependencies are in the module cache, so that no test downloads them.
func needDependencies(t *testing.T) {
	t.Helper()
	t.Setenv("GOPROXY", "off")
	if _, err := output(nil, "go", "list", "-deps", "../warmdump"); err != nil {
		testenv.Missing(t, "the dependencies, which go mod download fetches")
	}
}

func TestOwnLicenceComesFirst(t *testing.T) {
	needDependencies(t)
	t.Chdir(testenv.Checkout())
	notices, err := licenceNotices(nil)
	testenv.Must(t, err)
	names := regexp.MustCompile(`(?m)^== .* ==$`).FindAllString(string(notices), -1)
	if slices.Index(names, "== warmdump ==") != 0 || !slices.Contains(names, "== go.etcd.io/bbolt ==") {
		t.Errorf("got the licences of %q", names)
	}
}

func TestUnknownTargetIsRefused(t *testing.T) {
	if err := run([]string{"linux/amd64", "plan9/386"}, "", t.TempDir()); err == nil || !strings.Contains(err.Error(), "plan9/386") {
		t.Errorf("got %v", err)
	}
}
