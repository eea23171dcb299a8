//go:build linux || freebsd

package mount

import (
	"context"
	"errors"
	"fmt"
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
	// maxComplaints bounds the lines about a damaged source.
	maxComplaints = 100
)

// bridge answers the kernel from a view. It keeps nothing for a node or an open
// file, so the kernel need not report opens, closes or what it forgets.
type bridge struct {
	fuse.RawFileSystem
	ctx    context.Context
	view   view
	log    func(string)
	server *fuse.Server

	// The root outlasts a change of the source, so that it can be unmounted.
	root        *ufs.Inode
	rootEntries *directory

	stale atomic.Bool
	// inUse is held for reading by each request.
	inUse sync.RWMutex

	mu         sync.Mutex
	complaints map[string]bool
}

func newBridge(ctx context.Context, v view, log func(string)) (b *bridge, err error) {
	b = &bridge{RawFileSystem: fuse.NewDefaultRawFileSystem(), ctx: ctx, view: v, log: log, complaints: map[string]bool{}}
	if b.root, err = v.inode(ctx, ufs.RootIno); err == nil {
		b.rootEntries, err = v.directory(ctx, ufs.RootIno)
	}
	return b, err
}

func (b *bridge) Init(server *fuse.Server) { b.server = server }

// node is the kernel's handle on a file: its inode number and, for a regular
// file with one name, its directory's above that.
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

// answer runs a request on its inode. The kernel's interrupts are ignored: any
// signal sends one, and programs do not expect EINTR from a disk.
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

// refusal is an ordinary answer, such as ENOENT, and no fault of the source.
type refusal fuse.Status

func (r refusal) Error() string { return fuse.Status(r).String() }

func (b *bridge) status(ino ufs.Ino, err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if r, ok := errors.AsType[refusal](err); ok {
		return fuse.Status(r)
	}
	if b.ctx.Err() != nil {
		return fuse.Status(syscall.ENOTCONN)
	}
	if errors.Is(err, tier.ErrChanged) || b.view.changed() {
		b.markStale()
		return fuse.Status(syscall.ESTALE)
	}
	b.complain(fmt.Sprintf("inode %d: %v", ino, err))
	return fuse.EIO
}

func (b *bridge) complain(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.complaints[line] && len(b.complaints) < maxComplaints {
		b.complaints[line] = true
		b.log(line)
	}
}

func (b *bridge) markStale() {
	if !b.stale.Swap(true) {
		b.log("the source has changed, so reads now fail; mount it again to see its new state")
	}
}

// watch waits for the source to change, and then takes back what the kernel has
// cached. Dropping the root's entries drops all that lies below them.
func (b *bridge) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for !b.stale.Load() && !b.view.changed() {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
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

// drain waits for the requests that began before ctx ended.
func (b *bridge) drain() {
	b.inUse.Lock()
	defer b.inUse.Unlock()
}
