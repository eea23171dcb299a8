//go:build linux || freebsd

package mount

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

const (
	// watchInterval bounds how long the kernel's caches outlive a change of the source.
	watchInterval = time.Second
	// maxLoggedErrors bounds the number of lines that are logged about a damaged source.
	maxLoggedErrors = 100
)

// view is the file tree that a mount shows. It is safe for concurrent use, and returns [tier.ErrChanged] once the
// source has changed.
type view interface {
	inode(ctx context.Context, ino ufs.Ino) (*ufs.Inode, error)
	directory(ctx context.Context, ino ufs.Ino) (*directory, error)
	// read fills p, which lies within the file. As a hint for read-ahead, parent is the file's directory, or 0.
	read(ctx context.Context, in *ufs.Inode, parent ufs.Ino, p []byte, offset int64) error
	attributes(ctx context.Context, in *ufs.Inode) ([]ufs.ExtAttr, error)
	// runs yields the parts of a file that are not holes, from an offset on.
	runs(ctx context.Context, in *ufs.Inode, from int64) iter.Seq2[ufs.Run, error]
	// usage returns what df shows as in use. Nothing is shown as free.
	usage() (bytes, inodes int64)
	changed() bool
	// noteListing is a hint for read-ahead that a program is listing the directory.
	noteListing(ino ufs.Ino)
}

// bridge answers the kernel's requests from a view. It keeps no state for a node or an open file, so the kernel need
// not report opens, closes or forgotten nodes.
type bridge struct {
	fuse.RawFileSystem
	ctx    context.Context
	view   view
	log    func(string)
	server *fuse.Server

	// The root is kept in memory, so that the mount can still be unmounted after the source has changed.
	root        *ufs.Inode
	rootEntries *directory

	stale atomic.Bool
	// Each request holds a read lock on inUse, so that serve can wait for the last one.
	inUse sync.RWMutex

	mu     sync.Mutex
	logged map[string]bool
}

func (b *bridge) Init(server *fuse.Server) { b.server = server }

// node is the kernel's handle on a file. The low 32 bits are the inode number. For a regular file with one name, the
// high 32 bits are the inode number of its directory.
type node uint64

func nodeOf(in *ufs.Inode, parent ufs.Ino) node {
	switch {
	case in.Ino == ufs.RootIno:
		return fuse.FUSE_ROOT_ID
	case in.Mode.Type() == ufs.TypeFile && in.Links == 1:
		return node(parent)<<32 | node(in.Ino)
	}
	return node(in.Ino)
}

func (n node) parent() ufs.Ino { return ufs.Ino(n >> 32) }

func (n node) ino() ufs.Ino {
	if n == fuse.FUSE_ROOT_ID {
		return ufs.RootIno
	}
	return ufs.Ino(n)
}

// answer runs a request on the inode that its header names. It ignores the kernel's interrupts, because any signal
// sends one, and programs do not expect EINTR from a disk.
func (b *bridge) answer(header *fuse.InHeader, request func(in *ufs.Inode) error) fuse.Status {
	b.inUse.RLock()
	defer b.inUse.RUnlock()
	ino := node(header.NodeId).ino()
	if err := b.ctx.Err(); err != nil {
		return b.status(ino, err)
	}
	if b.stale.Load() {
		return fuse.Status(syscall.ESTALE)
	}
	in, err := b.view.inode(b.ctx, ino)
	if err == nil {
		err = request(in)
	}
	return b.status(ino, err)
}

// errno is an ordinary answer to a request, such as ENOENT, rather than a fault of the source.
type errno fuse.Status

func (e errno) Error() string { return fuse.Status(e).String() }

// status turns the result of a request into an answer for the kernel. It logs each fault of the source once.
func (b *bridge) status(ino ufs.Ino, err error) fuse.Status {
	switch e, ordinary := errors.AsType[errno](err); {
	case err == nil:
		return fuse.OK
	case ordinary:
		return fuse.Status(e)
	case b.ctx.Err() != nil:
		return fuse.Status(syscall.ENOTCONN)
	case errors.Is(err, tier.ErrChanged) || b.view.changed():
		b.markStale()
		return fuse.Status(syscall.ESTALE)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if line := fmt.Sprintf("inode %d: %v", ino, err); !b.logged[line] && len(b.logged) < maxLoggedErrors {
		b.logged[line] = true
		b.log(line)
	}
	return fuse.EIO
}

func (b *bridge) markStale() {
	if !b.stale.Swap(true) {
		b.log("the source has changed, so reads now fail; mount it again to see its new state")
	}
}

// watch waits for the source to change, and then invalidates the kernel's caches. Invalidating the root's entries
// drops everything below them too.
func (b *bridge) watch() {
	for tick := time.Tick(watchInterval); !b.stale.Load() && !b.view.changed(); {
		select {
		case <-b.ctx.Done():
			return
		case <-tick:
		}
	}
	if b.ctx.Err() != nil {
		return
	}
	b.markStale()
	b.server.InodeNotify(fuse.FUSE_ROOT_ID, 0, 0)
	for _, e := range b.rootEntries.entries {
		if !e.isDot() {
			b.server.EntryNotify(fuse.FUSE_ROOT_ID, e.name)
		}
	}
}
