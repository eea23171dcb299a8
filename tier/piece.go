package tier

import (
	"errors"
	"fmt"

	"github.com/warmdump/warmdump/diskcache"
)

// MaxPiece is the largest size of a piece, in bytes.
const MaxPiece = 1 << 20

type (
	// Key names a part of an object. The index is most compact when objects
	// have dense numbers.
	Key = diskcache.Key
	// Class says what a piece is worth when the disk tier is short of space.
	Class = diskcache.Class
)

// The classes are listed from the most valuable to the least. A cached piece has the class of its last use.
const (
	Metadata = diskcache.Metadata
	Changed  = diskcache.Changed
	Small    = diskcache.Small
	Large    = diskcache.Large
)

// Trust says which cached copy may stand in for the source.
type Trust uint8

const (
	// ByVersion accepts a copy that has the same version.
	ByVersion Trust = iota
	// ByStamp also requires the same stamp. If only the stamp differs, the piece is
	// read from the source, and the copy is rewritten only if its bytes differ.
	ByStamp
	// RAMOnly keeps the piece out of the disk tier.
	RAMOnly
)

// Extent is a range of the source.
type Extent struct{ Offset, Length int64 }

// Piece is the unit of caching. Its bytes are those of its extents, end to end.
type Piece struct {
	Key
	Version, Stamp uint64
	Class          Class
	Trust          Trust
	// Once says that this process will not ask for the piece again. A stream then keeps it
	// out of the RAM tier, which it would only flush. It is still stored in the disk tier.
	Once bool
	// Extents is copied, so the caller may reuse it.
	Extents []Extent
}

func (p *Piece) length() int64 { return totalLength(p.Extents) }

func totalLength(extents []Extent) (n int64) {
	for _, e := range extents {
		n += e.Length
	}
	return n
}

// ErrChanged is the error for a read that the guard rejected; see [Volume.SetGuard].
var ErrChanged = errors.New("the source has changed since it was opened")

var errTooLong = fmt.Errorf("a piece may have at most %d bytes", MaxPiece)

// UnreadError lists the parts of a piece that the source could not give. They
// are zeros in its bytes.
type UnreadError struct {
	Extents []Extent
	Err     error
}

func (e *UnreadError) Error() string {
	return fmt.Sprintf("%d bytes at offset %d cannot be read: %v", totalLength(e.Extents), e.Extents[0].Offset, e.Err)
}

func (e *UnreadError) Unwrap() error { return e.Err }
