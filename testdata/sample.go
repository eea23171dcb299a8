// Package testdata holds a small sample volume. `go generate ./ufs/ufstest/workload` makes it anew.
package testdata

import _ "embed"

// Sample is the image, packed with zstd.
//
//go:embed sample.img.zst
var Sample []byte
