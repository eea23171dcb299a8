//go:build linux

package main

import (
	"syscall"
	"time"
)

// sleepUntil uses nanosleep, because the runtime's timers round up to 1 ms.
func sleepUntil(t time.Time) {
	for left := time.Until(t); left > 0; left = time.Until(t) {
		ts := syscall.NsecToTimespec(left.Nanoseconds())
		_ = syscall.Nanosleep(&ts, nil) // interrupted: the loop sleeps the rest
	}
}
