package fresh

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// These reasons apply to a source that is read as raw blocks.
const (
	RawUnproven     Reason = "using RAM only, since nothing would tell a later run that the source has changed; --source-version names its contents"
	RawOtherVersion Reason = "starting cold: the source is not the version that was cached"
)

// Raw is the evidence about a source that is read as blocks, with no inodes to go by.
type Raw struct {
	// Identity and Reliable are what the source says of itself.
	Identity uint64
	Reliable bool
	Size     int64
	// NamedVersion is the user's name for exactly these bytes, if there is one.
	NamedVersion string
	Refresh      bool
}

// Provable reports whether a later run could tell that the bytes are the same. If not, they must not be stored.
func (r Raw) Provable() bool { return r.Reliable || r.NamedVersion != "" }

// Version returns the version of every block.
func (r Raw) Version() uint64 {
	if r.NamedVersion != "" {
		return xxh3.HashStringSeed(r.NamedVersion, uint64(r.Size))
	}
	return r.Identity
}

// Decide takes the state that the last run saved, which may be nil. It returns the
// state to save, and whether the stored blocks must be discarded.
func (r Raw) Decide(last []byte) (next []byte, discard bool, why Reason) {
	next = binary.LittleEndian.AppendUint64(nil, r.Version())
	if discard = r.Refresh || !bytes.Equal(last, next); discard && last != nil && !r.Refresh {
		why = RawOtherVersion
	}
	return next, discard, why
}
