package ufs

import (
	"errors"
	"fmt"
)

// ErrBadPointer reports a block pointer that cannot be followed.
var ErrBadPointer = errors.New("impossible block pointer")

// A Run maps a file's bytes from offset Logical onward to an Extent. Bytes that no run covers are a hole.
type Run struct {
	Logical int64
	Extent
}

// A Span is a range of a file that holds data. Its Offset is a multiple of 512.
type Span struct{ Offset, Length int64 }

// Indirect is a block of pointers. At level 1 they point to data, and at levels 2 and 3 to blocks of the level below.
type Indirect struct {
	Level   int
	Logical int64 // Logical is the file offset of the first byte that the block maps.
	Extent
}

// BytesMapped returns how many bytes of a file one indirect block of this level maps. Level 0 is a data block.
func (s *Superblock) BytesMapped(level int) int64 { return s.mapped[level] }

// Direct appends the runs of the inode's direct blocks to runs, and its up to three indirect blocks to below.
// Inline symlinks and special files have neither. The rules of Expand apply here too.
func (s *Superblock) Direct(in *Inode, runs []Run, below []Indirect) ([]Run, []Indirect, error) {
	if _, inline := s.InlineLink(in); inline || in.Size == 0 {
		return runs, below, nil
	}
	m := mapper{s: s, size: in.Size, firstRun: len(runs)}
	pointers := s.pointers(in)
	runs = m.appendRuns(runs, pointers[:directBlocks*s.pointerSize], 0)
	logical := directBlocks * s.mapped[0]
	for level := 1; level <= indirectLevels && logical < in.Size; level++ {
		below = m.appendIndirect(below, s.pointer(pointers, directBlocks+level-1), level, logical)
		logical += s.mapped[level]
	}
	return runs, below, m.err
}

// Expand parses raw, the contents of an indirect block. It appends to runs at level 1, and to below at higher levels.
// Pointers past the file's size are ignored, and the last run is cut at that size. Adjacent runs are merged, but never
// with a run from before the call. A bad pointer becomes a hole, and ErrBadPointer is returned with the other results.
//
// Expand does not detect a block that many pointers refer to. To bound its work on a damaged volume, a caller
// should stop when a file has mapped more bytes than the volume has.
func (s *Superblock) Expand(in *Inode, block Indirect, raw []byte, runs []Run, below []Indirect) ([]Run, []Indirect, error) {
	if len(raw) < s.BlockSize {
		return runs, below, fmt.Errorf("%w: an indirect block of %d bytes", ErrBadPointer, len(raw))
	}
	m := mapper{s: s, size: in.Size, firstRun: len(runs), parent: block.Offset}
	if block.Level == 1 {
		runs = m.appendRuns(runs, raw[:s.BlockSize], block.Logical)
		return runs, below, m.err
	}
	end := min(in.Size, block.Logical+s.mapped[block.Level])
	for i, logical := 0, block.Logical; logical < end; i, logical = i+1, logical+s.mapped[block.Level-1] {
		below = m.appendIndirect(below, s.pointer(raw, i), block.Level-1, logical)
	}
	return runs, below, m.err
}

// mapper turns one array of pointers into extents, and remembers the first bad one.
type mapper struct {
	s        *Superblock
	size     int64
	firstRun int
	parent   int64 // parent is the offset of the indirect block that holds the array, or 0 for an inode.
	err      error
}

func (m *mapper) appendRuns(runs []Run, pointers []byte, logical int64) []Run {
	block := m.s.mapped[0]
	for i := 0; i*m.s.pointerSize < len(pointers) && logical < m.size; i, logical = i+1, logical+block {
		e, ok := m.follow(m.s.pointer(pointers, i), min(block, m.size-logical), logical)
		if !ok {
			continue
		}
		if n := len(runs); n > m.firstRun && runs[n-1].End() == e.Offset && runs[n-1].Logical+runs[n-1].Length == logical {
			runs[n-1].Length += e.Length
		} else {
			runs = append(runs, Run{logical, e})
		}
	}
	return runs
}

func (m *mapper) appendIndirect(below []Indirect, pointer int64, level int, logical int64) []Indirect {
	if e, ok := m.follow(pointer, m.s.mapped[0], logical); ok {
		below = append(below, Indirect{level, logical, e})
	}
	return below
}

func (m *mapper) follow(pointer, length, logical int64) (Extent, bool) {
	if pointer == 0 {
		return Extent{}, false
	}
	e, ok := m.s.extent(pointer, length)
	if ok && e.Offset != m.parent {
		return e, true
	}
	if m.err == nil {
		m.err = fmt.Errorf("%w %d for byte %d", ErrBadPointer, pointer, logical)
	}
	return Extent{}, false
}

// extent returns the range of length bytes that starts at a fragment, and whether it lies within the volume.
func (s *Superblock) extent(fragment, length int64) (Extent, bool) {
	e := Extent{fragment * int64(s.FragSize), length}
	return e, fragment > 0 && fragment < s.frags && e.End() <= s.Size
}

func (s *Superblock) pointerSpace() int64 {
	return int64((directBlocks + indirectLevels) * s.pointerSize)
}

// pointers returns the inode's array of block pointers, which may hold a device number or a symlink's target instead.
func (s *Superblock) pointers(in *Inode) []byte {
	if s.Version == 1 {
		return in.Raw[40:100]
	}
	return in.Raw[112:232]
}

func (s *Superblock) pointer(array []byte, i int) int64 {
	if s.Version == 1 {
		return int64(s.u32(array, 4*i))
	}
	return s.i64(array, 8*i)
}
