//go:build !linux

package dumpdates

import "os"

func tryLock(file *os.File, exclusive bool) error { return tryFlock(file, exclusive) }
