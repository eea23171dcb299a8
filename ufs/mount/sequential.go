//go:build linux || freebsd

package mount

import (
	"sync"

	"github.com/warmdump/warmdump/ufs"
)

// reordering is how far the kernel's own read-ahead may stray from the order of the file.
const reordering = 256 << 10

// sequences notices sequential readers, and gives each a window that grows with
// what it has read.
type sequences struct {
	mu     sync.Mutex
	latest [32]sequence // the most recent first
}

type sequence struct {
	ino   ufs.Ino
	next  int64 // where the reader is
	ahead int64 // where reading ahead has got to
	bytes int64 // how much it has read
}

// note records a read, and returns the range to read ahead, which is mostly
// empty, and how much the reader had read in order before.
func (s *sequences) note(ino ufs.Ino, offset, length, maxWindow int64) (from, to, before int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, slot := sequence{ino: ino}, len(s.latest)-1
	for i, old := range s.latest {
		if old.ino == ino && offset >= old.next-2*reordering && offset <= old.next+reordering {
			q, slot = old, i
			break
		}
	}
	before = q.bytes
	q.bytes += length
	q.next = max(q.next, offset+length)
	q.ahead = max(q.ahead, q.next)
	from = q.ahead
	if window := min(4*before, maxWindow); q.ahead-q.next < window/2 {
		q.ahead = q.next + window
	}
	copy(s.latest[1:], s.latest[:slot])
	s.latest[0] = q
	return from, q.ahead, before
}
