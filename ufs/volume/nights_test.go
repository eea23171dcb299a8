package volume_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// smallFiles returns the bytes of each file below 1 MiB, by its inode's digest.
func smallFiles(t *testing.T, path string) map[uint64]int64 {
	image, files := ufstest.OpenImage(t, path), map[uint64]int64{}
	image.Walk(func(_ string, in *ufs.Inode) {
		if in.Mode.Type() != ufs.TypeFile || in.Size >= large {
			return
		}
		var bytes int64
		runs, _ := image.Map(in)
		for _, run := range runs {
			bytes += run.Length
		}
		files[image.Super.Digest(in.Raw, uint64(in.Ino))] = bytes
	})
	return files
}

func TestEveryNightThroughOneCache(t *testing.T) {
	all := []string{"tricky", "tricky1"}
	if testenv.Long() {
		all = append(all, "home")
	}
	for _, name := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			series := ufstest.Nights(t, name)
			full, weekly, rising := dumptest.NewHost(t), dumptest.NewHost(t), dumptest.NewHost(t)
			weekly.Cache, rising.Cache = full.Cache, full.Cache
			var before map[uint64]int64
			for night := 0; ; night++ {
				weekly.Dump(series.Image, min(night, 1))
				rising.Dump(series.Image, night)

				// Whole seconds cannot show that a changed image is the same volume.
				var unchanged, small int64
				files := smallFiles(t, series.Image)
				for digest, bytes := range files {
					if small += bytes; name != "tricky1" {
						unchanged += min(bytes, before[digest])
					}
				}
				first := full.Dump(series.Image, 0).Warm(unchanged)
				if night%3 == 1 {
					full.Try(series.Image, 0).Loses(0).Quiet().Warm(max(small, first.Records<<10*8/10))
				}
				if night == ufstest.LastNight || testenv.Long() {
					weekly.Restores(series.Manifest())
					rising.Restores(series.Manifest())
				}
				if before = files; night == ufstest.LastNight {
					break
				}
				series.Advance()
			}
		})
	}
}

func TestAVolumeLargerThanTheBudget(t *testing.T) {
	h := dumptest.NewHost(t)
	image := filepath.Join(t.TempDir(), "aged.img")
	// A full cache can have room left for a piece or two, which any later run may fill. They must be below 1% of the budget.
	if h.Cache.Budget = 64 << 20; testenv.Long() {
		image, h.Cache.Budget, h.Cache.RAM = ufstest.Nights(t, "home").Image, 128<<20, 256<<20
	} else {
		v, err := workload.Aged(image, 0.4)
		must(t, err)
		must(t, v.Close())
	}
	h.Try(image, 0).Loses(0)
	h.Try(image, 0).Loses(0)
	third := h.Dump(image, 0).Warm(h.Cache.Budget * 85 / 100)
	t.Logf("budget %d, third run: %d bytes of disk hits, %d written", h.Cache.Budget, third.DiskHitBytes, third.WrittenBytes)
	if third.WrittenBytes > h.Cache.Budget/100 {
		t.Errorf("the third run wrote %d bytes", third.WrittenBytes)
	}

	h.Cache.Budget *= 16
	h.Try(image, 0).Loses(0)
	rerun := h.Try(image, 0).Loses(0).Quiet().Warm(third.Records << 10 * 9 / 10)
	t.Logf("with room for all: %d bytes of disk hits, %d from the source, %d written", rerun.DiskHitBytes, rerun.SourceBytes, rerun.WrittenBytes)
	if rerun.WrittenBytes > 64<<10 {
		t.Errorf("a rerun wrote %d bytes", rerun.WrittenBytes)
	}
}

func TestIncrementalsGetRoomInAFullCacheEveryWeek(t *testing.T) {
	const fileBytes, weekly = 100 << 10, 25
	v, h := ordinary(t, mkfs.Options{Size: 64 << 20})
	h.Cache.Budget = 4 << 20
	write := func(week, count int) {
		for i := range count {
			v.WriteFile(fmt.Sprint(week, "-", i), noise(byte(i), fileBytes))
		}
		v.Advance(time.Hour)
		v.WriteFile(fmt.Sprint("newest", week), nil)
		settle(v)
	}
	write(0, 60)
	for week := 1; week <= 3; week++ {
		h.Dump(v.Path, 0)
		write(week, weekly)
		h.Dump(v.Path, 1)
		h.Dump(v.Path, 1).Warm(weekly * fileBytes)
	}
}
