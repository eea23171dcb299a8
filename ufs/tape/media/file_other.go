//go:build !linux

package media

import "os"

// The BSDs size their pipes, and write behind a sequential writer, by themselves.

func enlargePipe(*os.File) {}

func evict(*os.File, int64, int64) error { return nil }
