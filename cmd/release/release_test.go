package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

var sample = []file{{"bin/warmdump", []byte("program")}, {manDir + "warmdump.8", []byte("page")}}

func expect(t *testing.T, patterns []string, program string, args ...string) {
	t.Helper()
	printed, err := output(nil, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).Match(printed) {
			t.Errorf("want %s in\n%s", pattern, printed)
		}
	}
}

func TestArchiveIsReadByTar(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.tar.gz")
	if err := writeArchive(path, "top", sample); err != nil {
		t.Fatal(err)
	}
	expect(t, []string{`^-rwxr-xr-x .* top/bin/warmdump$`, `^-rw-r--r-- .* top/share/man/man8/warmdump.8$`},
		testenv.Tool(t, "tar"), "-tvzf", path)
}

func TestDebIsReadByDpkg(t *testing.T) {
	dpkg, dir := testenv.Tool(t, "dpkg-deb"), t.TempDir()
	path := filepath.Join(dir, "a.deb")
	if err := writeDeb(path, filepath.Join(dir, "tree"), "v1.2.3-rc1", "arm64", sample); err != nil {
		t.Fatal(err)
	}
	expect(t, []string{`^Version: 1.2.3~rc1$`, `^Architecture: arm64$`}, dpkg, "--field", path)
	expect(t, []string{`^-rwxr-xr-x root/root .* ./usr/bin/warmdump$`, `/usr/share/man/man8/warmdump.8.gz$`}, dpkg, "--contents", path)
}

func TestUnknownTargetIsRefused(t *testing.T) {
	if err := run([]string{"linux/amd64", "plan9/386"}, "", t.TempDir()); err == nil || !strings.Contains(err.Error(), "plan9/386") {
		t.Errorf("got %v", err)
	}
}
