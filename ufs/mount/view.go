//go:build linux || freebsd

package mount

import (
	"context"
	"iter"

	"github.com/warmdump/warmdump/ufs"
)

// view is what a mount shows. It is safe for concurrent use, and its errors are
// [tier.ErrChanged] once the source has changed.
type view interface {
	inode(ctx context.Context, ino ufs.Ino) (*ufs.Inode, error)
	directory(ctx context.Context, ino ufs.Ino) (*directory, error)
	// read fills p, which lies within the file. The directory that the file was
	// found in, or 0, is a hint for reading ahead.
	read(ctx context.Context, in *ufs.Inode, parent ufs.Ino, p []byte, offset int64) error
	attributes(ctx context.Context, in *ufs.Inode) ([]ufs.ExtAttr, error)
	// runs yields the parts of a file that are not holes, from an offset on.
	runs(ctx context.Context, in *ufs.Inode, from int64) iter.Seq2[ufs.Run, error]
	usage() usage
	changed() bool

	// listed hints that a program is listing the directory.
	listed(ino ufs.Ino)
	// readAhead acts on the hints until ctx ends.
	readAhead(ctx context.Context)
}

// usage is what df shows as in use. Nothing is free.
type usage struct{ bytes, inodes int64 }
