// Package fresh decides which cached data may stand in for a volume. It does no
// I/O, and reads no clock or random source, so equal arguments give equal answers.
//
// A run scans the inodes into a [Summary], and passes that as [Evidence] to
// [Decide], together with the [State] that the last run saved. The [Decision]
// says whether the cache is kept at all, and gives a [Verdict] for each file.
//
// docs/freshness.md explains the rules to an administrator. Comments here use its rule numbers.
package fresh

import "time"

const (
	// SettleTime is how long a write to a mounted volume may take to reach the disk.
	SettleTime = 5 * time.Minute
	// LargeFile is the size from which a file might be a swap file or a disk image.
	LargeFile = 1 << 20
)

// Reason says why something was decided, in words that can be shown to the user.
type Reason string

// These reasons apply to a whole volume.
const (
	Refreshed         Reason = coldStart + "a refresh was asked for"
	OtherVolume       Reason = coldStart + "the name now belongs to another volume"
	RolledBack        Reason = coldStart + "the volume was rolled back, or is another copy"
	NotShownSame      Reason = coldStart + "nothing shows that this is the same volume as last time"
	CleanFlagChanged  Reason = coldStart + "the volume's clean flag has changed, as after a crash or fsck"
	FsckFlagChanged   Reason = coldStart + "the volume needs fsck, or has had one"
	Remounted         Reason = "reading directories again: the volume was mounted anew, perhaps after fsck"
	LinkCountsDiffer  Reason = "reading directories again: the cached ones disagree with the link counts"
	LargeFilesSuspect Reason = "reading files of 1 MiB and more from the source: the volume may have been written to"
	CacheOnVolume     Reason = "going on without the disk cache: its directory is on the volume being read"

	coldStart = "starting with a cold cache: "
)

// These reasons apply to one file.
const (
	InodeUnchanged      Reason = "the cached copy was read under the same inode"
	JustChanged         Reason = "the inode changed too recently to prove anything about the file's blocks"
	WrittenBehindInode  Reason = "the kernel writes this file without changing its inode"
	MayBeSwapOrImage    Reason = "a large file may be written without a change of its inode"
	DirectoryUnverified Reason = "fsck may have rewritten the directory without changing its inode"
	Damaged             Reason = "the inode or its block pointers are damaged"
	Auditing            Reason = "the cache is being compared with the source"
)
