// Package tape writes and reads the archives of dump(8) and restore(8).
// docs/archive-format.md describes the format and warmdump's additions to it.
package tape
