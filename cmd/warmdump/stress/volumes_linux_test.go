package stress

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 8)) }

// noise returns bytes that do not compress.
func noise(r *rand.Rand, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{0: byte(r.Uint32()), byte(r.Uint32()), byte(r.Uint32()), byte(r.Uint32())}).Read(data)
	return data
}

// settle advances the volume's clock until the last change is old enough to be cached, and syncs.
func settle(fs *mkfs.FS) {
	fs.Advance(time.Hour)
	fs.Sync()
}

// mixedVolume makes a volume that holds about the given number of MiB. A quarter is in large files and the rest in
// small ones, some of which compress. The volume suits workload.Churn.
func mixedVolume(t *testing.T, seed, mibs int) *mkfs.FS {
	r := seeded(seed)
	fs := mkfs.New(t, mkfs.Options{Size: int64(16+3*mibs) * mib, BlockSize: 16384, CheckHashes: true, Generations: true, ID: [2]uint32{uint32(seed), 1}})
	workload.Churn(fs, r)
	for i := range mibs / 4 {
		fs.WriteFile(fmt.Sprint("large", i), noise(r, mib+r.IntN(9999)))
	}
	for i := range mibs * 24 {
		data := noise(r, 1+r.IntN(64<<10))
		if i%4 == 0 {
			clear(data[len(data)/2:])
		}
		fs.MkdirAll(fmt.Sprint("dir", i/16)).WriteFile(fmt.Sprint("small", i), data)
	}
	settle(fs)
	return fs
}

func agedVolume(t *testing.T, scale float64) (image string, v *workload.AgedVolume) {
	image = filepath.Join(t.TempDir(), "aged.img")
	v, err := workload.Aged(image, scale)
	must(t, err)
	t.Cleanup(func() { must(t, v.Close()) })
	return image, v
}

const filesInDirectory = 1000

// crowdedVolume makes a volume with the given number of files, each with a few bytes of its own.
func crowdedVolume(t *testing.T, files int) *mkfs.FS {
	fs := mkfs.New(t, mkfs.Options{Size: int64(files)*1024 + 16*mib, Inodes: int64(files + files/20), BlockSize: 4096, FragSize: 512, CheckHashes: true})
	var dir mkfs.Node
	for i := range files {
		if i%filesInDirectory == 0 {
			dir = fs.MkdirAll(crowdedDirectory(i / filesInDirectory))
		}
		dir.WriteFile(fmt.Sprint(i%filesInDirectory), fmt.Appendln(nil, "file", i))
	}
	settle(fs)
	return fs
}

func crowdedDirectory(n int) string { return fmt.Sprintf("%d/%d", n/100, n%100) }

// crowdedNight changes one file in each directory.
func crowdedNight(fs *mkfs.FS, files int, r *rand.Rand) {
	fs.Advance(24 * time.Hour)
	for n := range files / filesInDirectory {
		fs.At(crowdedDirectory(n)).At(fmt.Sprint(r.IntN(filesInDirectory))).Append([]byte("more\n"))
	}
	settle(fs)
}
