package fresh

import (
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

// Verdict says how a file's pieces are cached, and which stored copy of them may be believed:
// one with the same Version, only one that also has the same Stamp, or none at all.
type Verdict struct {
	Version, Stamp uint64
	Trust          tier.Trust
	Reason         Reason
}

// File is what is known about a file beside its inode.
type File struct {
	// ExtentsDamaged says that the inode or an indirect block is impossible or could not be read.
	ExtentsDamaged bool
	// VolatileName says that [VolatileNames] has listed the file.
	VolatileName bool
	// LinkCheck matters only for a directory.
	LinkCheck LinkCheck
}

// A version is the inode's digest, XORed with the volume's salt. Its high half is further XORed
// with DirSalt for a directory, and with unsettledMark for an inode that has just changed, so
// that its records are not believed once it has settled. The low half thus depends only on the
// inode and the salt, which [Decision.Describes] relies on.
const unsettledMark = 0xa5a5a5a5 << 32

// Describes reports whether a version belongs to an inode whose digest has this low half.
func (d *Decision) Describes(version uint64, digest uint32) bool {
	return uint32(version^d.Next.Salt) == digest
}

// Judge gives the verdict on a file.
func (d *Decision) Judge(in *ufs.Inode, f File) Verdict {
	// By rule 2, any change of the inode makes a new version.
	v := Verdict{Version: d.today.Super.Digest(in.Raw, 0) ^ d.Next.Salt, Stamp: d.rerunStamp}
	isDir, unsettled := in.Mode.Type() == ufs.TypeDir, d.Unsettled(in)
	if isDir {
		v.Version ^= d.Next.DirSalt
	}
	if unsettled {
		v.Version ^= unsettledMark
	}
	v.Trust, v.Reason = d.trust(in, f, isDir, unsettled)

	// No earlier run has this run's nonce as a stamp. It is used where a rerun cannot be shown,
	// which includes a device after fsck, since fsck can leave the rerun stamp as it was.
	rerunUnproven := d.rerunStamp == 0 || isDir && f.LinkCheck == LinksDiffer && d.today.Image == 0
	if v.Trust == tier.RAMOnly || v.Trust == tier.ByStamp && rerunUnproven {
		v.Stamp = d.today.Nonce
	}
	return v
}

// trust lists the rules from the strictest to the mildest.
func (d *Decision) trust(in *ufs.Inode, f File, isDir, unsettled bool) (tier.Trust, Reason) {
	switch {
	case d.today.Audit:
		return tier.RAMOnly, Auditing
	case f.ExtentsDamaged: // See rule 7. What looks like a hole may be a pointer that could not be read.
		return tier.RAMOnly, Damaged
	case f.VolatileName || d.today.Super.KernelWritten(in): // See rule 4.
		return tier.RAMOnly, WrittenBehindInode
	case unsettled && (d.rerunStamp == 0 || d.today.Image == 0): // See rule 3.
		return tier.RAMOnly, JustChanged
	case unsettled: // An image file's timestamps can show that nothing has been written since.
		return tier.ByStamp, JustChanged
	case isDir && (f.LinkCheck != LinksChecked || in.Ino == ufs.RootIno): // See rule 6. The root is read before any check.
		return tier.ByStamp, DirectoryUnverified
	case !isDir && in.Size >= LargeFile && d.today.Full: // See rule 4.
		return tier.ByStamp, MayBeSwapOrImage
	}
	return tier.ByVersion, InodeUnchanged
}

// Unsettled reports whether the file's contents could still change without a change of its inode.
func (d *Decision) Unsettled(in *ufs.Inode) bool {
	// The samples of rule 5 say nothing about a later change that has no
	// nanoseconds. Two clones could have made it alike, with different data.
	precise := d.today.Inodes.NewestPreciseChange
	cloneCouldMatch := in.Ctime.Nsec == 0 && precise != 0 && in.Ctime.Sec >= precise
	return in.Ctime.Sec >= d.settledBefore() || cloneCouldMatch
}

// AlwaysFromSource is the verdict on cylinder groups and inodes, which rule 1 has every run read again.
func AlwaysFromSource(nonce uint64) Verdict { return Verdict{Version: nonce, Trust: tier.RAMOnly} }

// VolatileNames returns the files of rule 4 that can be told only by their names in the root directory.
func VolatileNames(super *ufs.Superblock, root []byte) (found []ufs.Ino) {
	for e, err := range super.DirFormat().Entries(root) {
		if name := string(e.Name); err == nil && (name == ".sujournal" || name == "quota.user" || name == "quota.group") {
			found = append(found, e.Ino)
		}
	}
	return found
}
