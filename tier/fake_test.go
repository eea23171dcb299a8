package tier

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/warmdump/warmdump/tier/source"
)

// fakeSource is a source in memory that can be slow, have bad sectors or stop answering.
type fakeSource struct {
	bytes []byte
	hints source.Hints
	// resident makes it act as if the host's page cache held all of it.
	resident bool
	// Every read takes delay, and fails if it touches the bad extent.
	delay time.Duration
	bad   Extent
	// onRead, if set, is called as each read begins.
	onRead func()

	mu                     sync.Mutex
	reads                  []Extent
	inFlight, mostInFlight int
	reported               int
}

// forever is a delay that outlasts every test.
const forever = 1000 * time.Hour

func newFakeSource(size int, seed byte) *fakeSource {
	s := &fakeSource{bytes: make([]byte, size), hints: source.Hints{Sector: 512, Alignment: 4096, Depth: 16}}
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(s.bytes)
	return s
}

func (s *fakeSource) Read(ctx context.Context, p []byte, offset int64) error {
	end := offset + int64(len(p))
	s.mu.Lock()
	s.reads, s.inFlight = append(s.reads, Extent{offset, int64(len(p))}), s.inFlight+1
	s.mostInFlight = max(s.mostInFlight, s.inFlight)
	if s.onRead != nil {
		s.onRead()
	}
	delay := s.delay
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inFlight--
	}()
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	switch {
	case end > s.Size():
		return io.EOF
	case offset < s.bad.Offset+s.bad.Length && s.bad.Offset < end:
		return syscall.EIO
	}
	copy(p, s.bytes[offset:])
	return nil
}

func (s *fakeSource) ReadResident(p []byte, offset int64) bool {
	return s.resident && copy(p, s.bytes[offset:]) == len(p)
}

func (s *fakeSource) Size() int64              { return int64(len(s.bytes)) }
func (s *fakeSource) Hints() source.Hints      { return s.hints }
func (s *fakeSource) Identity() (uint64, bool) { return 0, false }
func (s *fakeSource) HasIdentity(uint64) bool  { return false }

func (s *fakeSource) TakeTraffic() (reads, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	recent := s.reads[s.reported:]
	s.reported = len(s.reads)
	return int64(len(recent)), totalLength(recent)
}

func (s *fakeSource) stall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delay = forever
}
