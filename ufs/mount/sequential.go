//go:build linux || freebsd

package mount

import (
	"slices"
	"sync"

	"github.com/warmdump/warmdump/ufs"
)

// maxReordering is how many bytes out of order the kernel's own read-ahead may send a file's reads.
const maxReordering = 256 << 10

// sequentialReadAhead detects readers that go through a file in order, and reads further ahead the more they read.
type sequentialReadAhead struct {
	mu      sync.Mutex
	readers [32]sequentialReader // The most recent reader comes first.
}

type sequentialReader struct {
	ino                               ufs.Ino
	position, prefetchedTo, bytesRead int64
}

// noteRead returns the range to prefetch, which is usually empty, and how many bytes the reader had read in order
// before this read.
func (s *sequentialReadAhead) noteRead(ino ufs.Ino, offset, length, maxAhead int64) (from, to, inOrder int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.readers[:], func(r sequentialReader) bool {
		return r.ino == ino && offset >= r.position-2*maxReordering && offset <= r.position+maxReordering
	})
	if i < 0 {
		i = len(s.readers) - 1
		s.readers[i] = sequentialReader{ino: ino}
	}
	r := s.readers[i]
	position := max(r.position, offset+length)
	from = max(r.prefetchedTo, position)
	to = from
	if ahead := min(4*r.bytesRead, maxAhead); from-position < ahead/2 {
		to = position + ahead
	}
	copy(s.readers[1:], s.readers[:i])
	s.readers[0] = sequentialReader{ino: ino, position: position, prefetchedTo: to, bytesRead: r.bytesRead + length}
	return from, to, r.bytesRead
}
