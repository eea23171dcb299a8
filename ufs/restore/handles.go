package restore

import (
	"container/list"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxHandles = 256
	minStride  = 16
	// maxRecentBytes bounds the memory for the paths that each os.Root keeps, which are long in a deep tree.
	maxRecentBytes = 16 << 20
)

// handle is an open directory below the target. Every file is made through a handle, by a name without slashes.
type handle struct {
	*os.Root
	dir *directory

	once sync.Once
	file *os.File // file is opened on demand, for the system calls that os.Root lacks.
	err  error

	users   int
	element *list.Element // element is the handle's place in an idle list, while it has no users.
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
//
// A directory is opened through its parent, so opening a deep one could mean opening all its ancestors again. To bound
// that work, directories at every stride'th depth are anchors, and have an idle list of their own. It is long enough
// for all anchors of the deepest path, so no walk down that path is longer than stride.
type handles struct {
	mu              sync.Mutex
	open            map[*directory]*handle
	recent, anchors list.List // Each list holds up to limit idle handles, oldest first.
	recentBytes     int
	limit, stride   int
}

// newHandles takes the tree's directories. The first of them is already open as root.
func newHandles(root *os.Root, dirs []*directory) *handles {
	descriptors := unix.Rlimit{Cur: maxHandles}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors)
	hs := &handles{
		open:   map[*directory]*handle{dirs[0]: {Root: root, dir: dirs[0], users: 1}},
		limit:  int(min(maxHandles, descriptors.Cur/8+1)),
		stride: minStride,
	}
	for _, d := range dirs {
		hs.stride = max(hs.stride, d.depth/hs.limit+1)
	}
	return hs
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
	if h.dir.depth%hs.stride == 0 {
		return &hs.anchors, 0
	}
	return &hs.recent, len(h.Name())
}

func (hs *handles) close() {
	for _, h := range hs.open {
		h.close()
	}
}
