package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const maxGarbage = 24 << 20

// limitGarbage keeps the process's size near -C, by allowing a fixed amount of garbage between collections: maxGarbage,
// or an eighth of the memory in a very small container. A fixed GOGC would either let a full RAM tier overshoot by that
// percentage, or collect a small heap all the time.
var limitGarbage = sync.OnceFunc(func() { paceCollector(min(maxGarbage, hostDefaultRAM()), 0) })

// paceCollector sets GOGC to allow about that many bytes of garbage, but no less than a tenth of the live heap and no
// more than four times its size. It runs again after each collection.
func paceCollector(garbage int64, lastPercent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := int(min(max(100*uint64(garbage)/(live[0].Value.Uint64()+1), 10), 400))
	if percent != lastPercent {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), func(last int) { paceCollector(garbage, last) }, percent)
}
