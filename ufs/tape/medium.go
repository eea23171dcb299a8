package tape

import (
	"errors"
	"io"
)

// ErrVolumeFull is a Medium's way to ask for the next volume.
var ErrVolumeFull = errors.New("the volume is full")

// Medium is where a Writer puts its volumes. The first is open from the start.
type Medium interface {
	// Write is given one or more whole blocks. With ErrVolumeFull, the count
	// is less than len(blocks): the whole records within it stay on this
	// volume, and the rest come again after NextVolume. After any other error,
	// blocks is never changed, so an abandoned write may go on reading it.
	Write(blocks []byte) (int, error)
	// NextVolume finishes this volume and starts another.
	NextVolume() error
}

// Stream makes w a Medium of one endless volume.
func Stream(w io.Writer) Medium { return stream{w} }

type stream struct{ io.Writer }

func (stream) NextVolume() error { return ErrVolumeFull }
