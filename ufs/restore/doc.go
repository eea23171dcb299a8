// Package restore writes to a directory, lists or verifies the final state of a chain of dump archives. A chain is a
// full dump and the incrementals on top of it, and its final state is the tree that the newest of them saw.
//
// Every archive is read once, front to back. Directories come first in an archive, so the final tree is known before
// any file is read. Each file is then taken from the newest archive that has it.
package restore
