// Package diskcache is the cache's disk tier: for each volume a file of
// self-checking records and an index, all within one directory's budget.
//
// Only OpenDir, OpenExisting and the administrative calls return errors. Every
// other fault, be it damage, a full or stalled disk or a purge, is a miss and one
// warning. Bytes are served only if they match the checksum in their Entry.
//
// Any number of processes may share a directory, and a volume. Three flocks keep
// order, and a process that dies leaves none behind:
//
//   - The directory's is held briefly, to create, lengthen or remove a file and
//     to rewrite a header. Nothing else adds to the directory's size.
//   - A cache file's is shared by those who have records that are not yet indexed,
//     and is exclusive while records are moved or the file is cut. Readers take none.
//   - An index's is held for one transaction.
//
// docs/cache-format.md describes the files.
package diskcache

import "github.com/warmdump/warmdump/index"

// What callers need of package index.
type (
	Key   = index.Key
	Class = index.Class
	Entry = index.Entry
)

// The classes, in falling order of worth.
const (
	Metadata = index.Metadata
	Changed  = index.Changed
	Small    = index.Small
	Large    = index.Large
)

// MaxItem is the most bytes that one Item may hold.
const MaxItem = index.MaxLength
