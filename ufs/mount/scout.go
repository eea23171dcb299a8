//go:build linux || freebsd

package mount

import (
	"context"
	"sync"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume"
)

const (
	// bandDirectories is about how many directories are read in one sweep.
	bandDirectories = 2048
	// scoutAfter is how many of them a walk must have paid a seek for.
	scoutAfter = 24
)

// scout reads directories ahead of a walk. A walk learns of a directory only
// from its parent, a seek at a time. The scout goes by inode numbers, in bands,
// and so can read in the order of the disk. It reads no file's data.
type scout struct {
	tree       *tree
	bandInodes int64
	due        chan int64

	mu     sync.Mutex
	misses map[int64]int // by band; negative while it is due
}

func newScout(t *tree) *scout {
	bands := t.volume.Dirs.Count()/bandDirectories + 1
	return &scout{tree: t, bandInodes: t.volume.Super.Inodes()/bands + 1, due: make(chan int64, 16), misses: map[int64]int{}}
}

// note records that a walk is about to read a directory.
func (s *scout) note(ino ufs.Ino) {
	if _, ok := s.tree.parsed(ino); ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	band := int64(ino) / s.bandInodes
	if s.misses[band] < 0 {
		return
	}
	if s.misses[band]++; s.misses[band] >= scoutAfter {
		select {
		case s.due <- band:
			s.misses[band] = -1
		default:
		}
	}
}

func (s *scout) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case band := <-s.due:
			s.read(ctx, band)
		}
	}
}

// read brings a band's directories, as many as the tree will keep. It does so
// once: a tree too large for that must not be swept again and again.
func (s *scout) read(ctx context.Context, band int64) {
	v := s.tree.volume
	var ranges []volume.Range
	room := s.tree.directories.limit
	for n := band * s.bandInodes; n < min((band+1)*s.bandInodes, v.Super.Inodes()) && room > 0 && ctx.Err() == nil; n++ {
		if !v.Dirs.Has(ufs.Ino(n)) {
			continue
		}
		if in, err := v.Inode(ctx, ufs.Ino(n)); err == nil && in.Size <= volume.ChunkSize {
			ranges = append(ranges, volume.Range{Inode: in, To: in.Size})
			room -= 2 * in.Size
		}
	}
	v.Prefetch(ctx, ranges)
	// File data would soon push them out of the RAM tier, but not out of the tree.
	for _, r := range ranges {
		if ctx.Err() == nil {
			_, _ = s.tree.directory(ctx, r.Inode.Ino)
		}
	}
}
