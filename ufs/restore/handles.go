package restore

import (
	"container/list"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxHandles = 256
	// Every directory at a multiple of this depth is a landmark. Those are kept
	// apart, so that no walk through a deep tree is longer than this.
	landmarkStride = maxDepth / maxHandles
	// maxRecentBytes bounds the paths that Roots hold, which in a deep tree are long.
	maxRecentBytes = 16 << 20
)

// handle is an open directory below the target. Everything is made through
// one, by a name of one component.
type handle struct {
	*os.Root
	dir *directory

	once sync.Once
	file *os.File // for the calls that Root lacks
	err  error

	users   int
	element *list.Element // while it has no users
}

func (h *handle) fd() (int, error) {
	h.once.Do(func() { h.file, h.err = h.OpenFile(".", os.O_RDONLY|unix.O_DIRECTORY|unix.O_NONBLOCK, 0) })
	return int(h.file.Fd()), h.err
}

func (h *handle) close() {
	if h.file != nil {
		_ = h.file.Close()
	}
	_ = h.Close()
}

// handles keeps a bounded number of directories open. Any goroutine may use it.
type handles struct {
	mu                sync.Mutex
	open              map[*directory]*handle
	recent, landmarks list.List // of unused handles, oldest first
	recentBytes       int
	limit             int // of each list
}

func newHandles(root *os.Root, dir *directory) *handles {
	limit := unix.Rlimit{Cur: maxHandles}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return &handles{
		open:  map[*directory]*handle{dir: {Root: root, dir: dir, users: 1}},
		limit: int(min(maxHandles, limit.Cur/8)),
	}
}

// get opens a directory that exists. The caller gives it back with put.
func (hs *handles) get(d *directory) (*handle, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.acquire(d)
}

func (hs *handles) put(h *handle) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.release(h)
}

func (hs *handles) acquire(d *directory) (*handle, error) {
	h := hs.open[d]
	if h == nil {
		parent, err := hs.acquire(d.parent)
		if err != nil {
			return nil, err
		}
		defer hs.release(parent)
		root, err := parent.OpenRoot(d.name)
		if err != nil {
			return nil, err
		}
		h = &handle{Root: root, dir: d}
		hs.open[d] = h
	} else if h.users == 0 {
		hs.unlist(h)
	}
	h.users++
	return h, nil
}

func (hs *handles) release(h *handle) {
	if h.users--; h.users > 0 {
		return
	}
	idle, bytes := hs.listOf(h)
	h.element = idle.PushBack(h)
	hs.recentBytes += bytes
	for idle.Len() > hs.limit || hs.recentBytes > maxRecentBytes {
		oldest := idle.Front().Value.(*handle)
		hs.unlist(oldest)
		delete(hs.open, oldest.dir)
		oldest.close()
	}
}

func (hs *handles) unlist(h *handle) {
	idle, bytes := hs.listOf(h)
	idle.Remove(h.element)
	hs.recentBytes -= bytes
}

func (hs *handles) listOf(h *handle) (idle *list.List, bytes int) {
	if h.dir.depth%landmarkStride == 0 {
		return &hs.landmarks, 0
	}
	return &hs.recent, len(h.Name())
}

func (hs *handles) close() {
	for _, h := range hs.open {
		h.close()
	}
}
