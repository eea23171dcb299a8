package tape

import (
	"errors"
	"io"
)

// ErrVolumeFull is returned by a Medium when the current volume can take no more data.
var ErrVolumeFull = errors.New("the volume is full")

// Medium stores the volumes that a Writer produces. Its first volume is already open when the Writer starts.
type Medium interface {
	// Write writes one or more whole blocks. If it returns ErrVolumeFull, the count must be less than len(blocks). The
	// whole records within the count stay on this volume, and the rest are written again after NextVolume. After any
	// other error the Writer never changes blocks, so an abandoned write may go on reading them.
	Write(blocks []byte) (int, error)
	// NextVolume finishes this volume and starts another.
	NextVolume() error
}

// SingleVolume returns a Medium that writes a single volume of unlimited size to w.
func SingleVolume(w io.Writer) Medium { return singleVolume{w} }

type singleVolume struct{ io.Writer }

func (singleVolume) NextVolume() error { return ErrVolumeFull }
