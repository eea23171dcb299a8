// Mksample writes the sample volume, packed with zstd, to the file that its argument names.
package main

import (
	"log"
	"os"

	"github.com/klauspost/compress/zstd"

	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: mksample FILE")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(path string) error {
	if err := workload.Sample(path); err != nil {
		return err
	}
	image, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	return os.WriteFile(path, packer.EncodeAll(image, nil), 0o644)
}
