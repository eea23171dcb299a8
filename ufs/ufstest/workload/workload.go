// Package workload generates volumes for the benchmark and for property tests. The same arguments
// always give the same bytes. A scale of 1 gives the size that each generator states, and 10 gives ten times as
// many files on a volume ten times as large. Scales down to 0.02 make small volumes for tests.
package workload

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

const mib = 1 << 20

// finished is the time at which the generated volumes were last unmounted.
var finished = time.Date(2026, 6, 1, 23, 0, 0, 0, time.UTC)

func scaled(n int, scale float64) int { return max(int(math.Round(float64(n)*scale)), 1) }

// Big makes a volume of 768 MiB that holds six contiguous files of 100 MB. Scale changes their size.
func Big(path string, scale float64) error {
	o := mkfs.Options{Size: int64(scaled(768, scale)) * mib, Inodes: 4096, Label: "big"}
	return build(path, o, func(fs *mkfs.FS) {
		c := newContent(1)
		for i := range 6 {
			file := fs.WriteFile(fmt.Sprintf("big%d.bin", i), nil)
			for left := scaled(100_000_000, scale); left > 0; left -= mib {
				file.Append(c.next(min(left, mib)))
			}
		}
	})
}

// Small makes a volume of 1000 MiB that holds 100,000 files of 4 KiB, a hundred to a directory.
func Small(path string, scale float64) error {
	o := mkfs.Options{Size: int64(scaled(1000, scale)) * mib, Inodes: int64(scaled(128_000, scale)), Label: "small"}
	return build(path, o, func(fs *mkfs.FS) {
		c := newContent(2)
		for d := range scaled(1000, scale) {
			dir := fs.MkdirAll(fmt.Sprintf("%03d/%02d", d/100, d%100))
			for i := range 100 {
				dir.WriteFile(fmt.Sprintf("file%02d", i), c.next(4096))
			}
		}
	})
}

// build makes a volume with FreeBSD's features, calls fill with the clock set to its last day, and closes it.
func build(path string, o mkfs.Options, fill func(*mkfs.FS)) error {
	o.CheckHashes, o.SoftUpdates, o.Generations = true, true, true
	o.Time = finished.Add(-14 * time.Hour)
	fs, err := mkfs.Create(path, o)
	if err != nil {
		return err
	}
	err = mkfs.Try(func() { fill(fs) })
	fs.Now = finished
	return errors.Join(err, fs.Close())
}
