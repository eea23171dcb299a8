// Package stress tests warmdump's promises through the built program. It kills dumps, damages the cache, runs many
// processes at once, and simulates many nights, whole chains and large volumes.
//
// It holds only tests. WARMDUMP_LONG=1 runs their long versions, whose figures
// are in docs/reliability.md.
package stress
