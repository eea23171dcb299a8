// Package testdata holds a small sample volume. `go generate ./ufs/ufstest/workload` regenerates it.
package testdata

import _ "embed"

// Sample is the volume's image, compressed with zstd.
//
//go:embed sample.img.zst
var Sample []byte
