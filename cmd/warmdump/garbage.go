package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// allowedGarbage holds for heaps of 6 to 240 MiB. Smaller ones get four times
// their size, and larger ones a tenth.
const allowedGarbage = 24 << 20

// limitGarbage keeps the process near -C. A fixed percentage would either let a
// full RAM tier overshoot by that much, or collect a small heap all the time.
var limitGarbage = sync.OnceFunc(func() { paceCollector(0) })

// paceCollector runs again after each collection.
func paceCollector(lastPercent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := int(min(max(100*allowedGarbage/(live[0].Value.Uint64()+1), 10), 400))
	if percent != lastPercent {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), paceCollector, percent)
}
