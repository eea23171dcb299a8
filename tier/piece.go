package tier

import (
	"errors"
	"fmt"

	"github.com/warmdump/warmdump/diskcache"
)

// MaxPiece is the most bytes that a piece may have.
const MaxPiece = 1 << 20

type (
	// Key names a part of an object. The index is most compact when objects
	// have dense numbers.
	Key = diskcache.Key
	// Class says what a piece is worth when the disk tier is short of space.
	Class = diskcache.Class
)

// The classes, in falling order of worth. A cached piece has the class of its
// last use.
const (
	Metadata = diskcache.Metadata
	Changed  = diskcache.Changed
	Small    = diskcache.Small
	Large    = diskcache.Large
)

// Trust says which cached copy may stand in for the source.
type Trust uint8

const (
	// ByVersion takes a copy with the same version.
	ByVersion Trust = iota
	// ByStamp wants the same stamp too. A copy with another stamp is read
	// again from the source, but rewritten only if its bytes differ.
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
	// Once says that this process will not ask again, so that a long scan does
	// not flush the RAM tier. The piece still spills to the disk tier.
	Once bool
	// Extents is copied, so the caller may reuse it.
	Extents []Extent
}

func (p *Piece) length() (n int64) {
	for _, e := range p.Extents {
		n += e.Length
	}
	return n
}

// ErrChanged is the error for a read that the volume's guard turned down.
var ErrChanged = errors.New("the source has changed since it was opened")

var errTooLong = fmt.Errorf("a piece may have at most %d bytes", MaxPiece)

// UnreadError lists the parts of a piece that the source could not give. They
// are zeros in its bytes.
type UnreadError struct {
	Extents []Extent
	Err     error
}

func (e *UnreadError) Error() string {
	lost := Piece{Extents: e.Extents}
	return fmt.Sprintf("%d bytes at offset %d cannot be read: %v", lost.length(), e.Extents[0].Offset, e.Err)
}

func (e *UnreadError) Unwrap() error { return e.Err }
