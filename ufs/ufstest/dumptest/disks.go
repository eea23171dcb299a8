package dumptest

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// Noise returns bytes that do not compress, and differ for each seed.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // ChaCha8's Read never fails.
	return data
}

// Copy makes a sparse copy of a file, and returns the copy's path. An existing file is overwritten in place.
func Copy(t testing.TB, from, to string) string {
	t.Helper()
	in, err := os.Open(from)
	testenv.Must(t, err)
	defer in.Close()
	testenv.Must(t, ufstest.WriteSparse(to, in.WriteTo))
	return to
}

// Device attaches an image to a read-only block device with sectors of 4 KiB, until the test ends.
func Device(t testing.TB, image string) string {
	t.Helper()
	return testenv.Loop(t, "--read-only", "--sector-size", "4096", image)
}
