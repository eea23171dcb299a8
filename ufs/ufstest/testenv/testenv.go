// Package testenv tells tests what the host offers, and holds a few helpers that many tests need.
// A test that needs something that is missing is skipped, except under CI=true, where it fails.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Must ends the test if any of the errors is not nil.
func Must(t testing.TB, errs ...error) {
	if err := errors.Join(errs...); err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// ReadFile returns the contents of a file, or ends the test.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return data
}

// Missing skips the test, or fails it under CI=true.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Checkout returns the directory that holds go.mod.
func Checkout() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns a path in the folder of test volumes beside the checkout.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	path := filepath.Join(Checkout(), "..", "shared", filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		Missing(t, path)
	}
	return path
}

// Tool returns the path of an external program that the test needs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, "the program "+name)
	return ""
}

// FUSE requires that this user can mount a FUSE file system.
func FUSE(t testing.TB) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		Missing(t, "FUSE: "+err.Error())
	}
	_ = device.Close()
	Tool(t, "fusermount3")
}

// Root requires the superuser.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Long reports whether WARMDUMP_LONG=1 asks for the long versions of tests.
func Long() bool { return os.Getenv("WARMDUMP_LONG") == "1" }

// Scale picks a count for the quick or the long version of a test.
func Scale(quick, long int) int {
	if Long() {
		return long
	}
	return quick
}
