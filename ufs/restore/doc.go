// Package restore turns a chain of dump archives into its final state, and
// writes that to a directory, lists it, or verifies it.
//
// Every archive is read once, front to back. Its directories come first, so
// those of the whole chain give the final tree before any file is read. Each
// file is then taken from the newest archive that has it.
package restore
