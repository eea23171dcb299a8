package diskcache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"

	"github.com/zeebo/xxh3"
)

// A cache file begins with three slots, each rewritten on its own:
//
//	sum  length  contents
//	 8     4      length
//
// The client's state is kept here, and not in a file of its own, so that no crash or restored backup can pair it with
// records that it does not describe.
var (
	identitySlot = slot{0, 4 << 10}         // It holds the magic, the epoch and the volume's name.
	stateSlot    = slot{4 << 10, 16 << 10}  // It holds the client's state.
	statusSlot   = slot{16 << 10, 24 << 10} // It holds a status, as JSON.
)

const (
	headerSize = 24 << 10
	slotFrame  = 12
	magic      = "warmdump cache 1" // The digit is the format's version.
	maxName    = 4000
)

var errUnreadable = errors.New("damaged or in an unknown format")

type slot extent

func (s slot) capacity() int { return int(extent(s).size()) - slotFrame }

// read returns nil for a slot that is empty or damaged.
func (s slot) read(file *os.File) ([]byte, error) {
	raw := make([]byte, extent(s).size())
	if _, err := file.ReadAt(raw, s.from); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	length := int(binary.LittleEndian.Uint32(raw[8:]))
	if length == 0 || length > s.capacity() || binary.LittleEndian.Uint64(raw) != s.sum(raw[slotFrame:][:length]) {
		return nil, nil
	}
	return raw[slotFrame:][:length], nil
}

// write empties the slot if the contents do not fit.
func (s slot) write(file *os.File, contents []byte) error {
	if len(contents) > s.capacity() {
		contents = nil
	}
	raw := binary.LittleEndian.AppendUint64(nil, s.sum(contents))
	raw = binary.LittleEndian.AppendUint32(raw, uint32(len(contents)))
	_, err := file.WriteAt(append(raw, contents...), s.from)
	return err
}

func (s slot) sum(contents []byte) uint64 { return xxh3.HashSeed(contents, uint64(s.from)) }

// writeIdentity gives a new cache file a random epoch.
func writeIdentity(file *os.File, name string) error {
	raw := binary.LittleEndian.AppendUint64([]byte(magic), rand.Uint64())
	return identitySlot.write(file, append(raw, name[:min(len(name), maxName)]...))
}

// readIdentity sets the epoch and the name, given the file's length.
func (c *cacheFile) readIdentity(size int64) error {
	raw, err := identitySlot.read(c.data)
	rest, known := bytes.CutPrefix(raw, []byte(magic))
	if !known || len(rest) < 8 || size < headerSize {
		return cmp.Or(err, errUnreadable)
	}
	c.epoch, c.name = binary.LittleEndian.Uint64(rest), string(rest[8:])
	if len(c.name) < maxName && VolumeID(c.name) != c.id {
		return errUnreadable
	}
	return nil
}
