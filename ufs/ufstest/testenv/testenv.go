// Package testenv tells tests what the host offers, and holds a few helpers that many tests need.
// A test that needs something that is missing is skipped, except under CI=true, where it fails.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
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

// HangTimeout is how long anything may take before it counts as a hang.
var HangTimeout = time.Duration(Scale(3, 15)) * time.Minute

// Await polls until a condition holds, or ends the test after HangTimeout.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(HangTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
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

// Build compiles the checkout's cmd/NAME to a file or into a directory. As in a release, cgo and the race detector are off.
func Build(ctx context.Context, name, to string, flags ...string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-race=false", "-buildvcs=false", "-o", to)
	cmd.Args = append(append(cmd.Args, flags...), "./cmd/"+name)
	cmd.Dir, cmd.Env = Checkout(), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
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

// Loop attaches a loop device until the test ends, and returns its path. The arguments are options of losetup and a file.
func Loop(t testing.TB, args ...string) string {
	t.Helper()
	Root(t)
	out, err := exec.Command("losetup", append([]string{"--find", "--show"}, args...)...).Output()
	if err != nil {
		t.Skipf("needs losetup and a loop device, which even root lacks in some containers: %v", err)
	}
	device := strings.TrimSpace(string(out))
	t.Cleanup(func() { Must(t, exec.Command("losetup", "--detach", device).Run()) })
	return device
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
