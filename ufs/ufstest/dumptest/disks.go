package dumptest

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// Noise returns bytes that do not compress, and differ for each seed.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

// Copy overwrites a file in place with another, which stays sparse.
func Copy(t testing.TB, from, to string) string {
	t.Helper()
	in, err := os.Open(from)
	check(t, err)
	defer in.Close()
	out, err := os.Create(to)
	check(t, err)
	buffer, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for size := int64(0); ; {
		n, err := in.Read(buffer)
		if errors.Is(err, io.EOF) {
			check(t, errors.Join(out.Truncate(size), out.Close()))
			return to
		}
		if err == nil && !bytes.Equal(buffer[:n], zeros[:n]) {
			_, err = out.WriteAt(buffer[:n], size)
		}
		check(t, err)
		size += int64(n)
	}
}

// Device shows an image as a read-only block device with sectors of 4 KiB.
func Device(t testing.TB, image string) string {
	t.Helper()
	testenv.Root(t)
	losetup, err := exec.LookPath("losetup")
	if err != nil {
		t.Skip("needs losetup")
	}
	out, err := exec.Command(losetup, "--find", "--show", "-b", "4096", "-r", image).Output()
	if err != nil {
		t.Skipf("needs a loop device, which even root lacks in some containers: %v", err)
	}
	device := strings.TrimSpace(string(out))
	t.Cleanup(func() { check(t, exec.Command(losetup, "-d", device).Run()) })
	return device
}
