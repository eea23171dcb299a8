//go:build !linux

package media

import "os"

// These do nothing on the BSDs, whose kernels grow pipes and write back sequential files without being asked.

func enlargePipe(*os.File) {}

func writeBackAndEvict(*os.File, int64, int64) error { return nil }
