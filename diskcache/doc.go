// Package diskcache is the cache's disk tier. Each volume has a file of checksummed records and an index, and all the
// volumes in a directory share one budget. docs/cache-format.md describes the files.
//
// Only OpenDir, OpenExisting and the administrative calls return errors. Every other fault, such as damage, a full or
// stalled disk or a purge, is a miss and one warning. Bytes are served only if they match the checksum in their Entry.
//
// A call that stalls is abandoned, and the volume is out of use until the disk answers again. The abandoned system call
// still occupies a thread. If that thread is in uninterruptible sleep, as it is on a frozen file system, the process can
// finish its work but cannot exit until the call returns, not even on SIGKILL.
//
// Any number of processes may share a directory or a volume. They use three flocks, which end with their process:
//
//   - The directory is locked briefly to create, lengthen or remove a file, and to use a header or the budget. Nothing
//     else adds to the directory's size.
//   - A cache file is locked shared by each process that has records that are not yet indexed, and exclusively while
//     records are moved or the file is cut. Readers do not lock it.
//   - An index is locked for one transaction.
package diskcache

import "github.com/warmdump/warmdump/index"

// These aliases let callers do without package index.
type (
	Key   = index.Key
	Class = index.Class
	Entry = index.Entry
)

// The classes are listed from the most valuable to the least.
const (
	Metadata = index.Metadata
	Changed  = index.Changed
	Small    = index.Small
	Large    = index.Large
)

// MaxItem is the most bytes that one Item may hold.
const MaxItem = index.MaxLength
