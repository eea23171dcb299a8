// Package stress tries to break warmdump's promises through the built program:
// with kills, damage, crowds, other users, many nights, whole chains and large volumes.
//
// It holds only tests. WARMDUMP_LONG=1 runs their long versions, whose figures
// are in docs/reliability.md.
package stress
