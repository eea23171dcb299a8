// go build -overlay adds this file to cmd/warmdump, for the tests that need to set its clock.

package main

import (
	"os"
	"time"
)

func init() {
	if shown, err := time.Parse(time.RFC3339Nano, os.Getenv("TEST_CLOCK")); err == nil {
		started := time.Now()
		clock = func() time.Time { return shown.Add(time.Since(started)) }
	}
}
