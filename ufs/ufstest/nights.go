package ufstest

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// LastNight is the number of each series' last night; the first is 0.
const LastNight = 7

// Series is a volume that a real kernel changed day after day, with its state saved each night.
type Series struct {
	Image string // Image is the path of the volume in its state at Night.
	Night int

	dir string
	t   testing.TB
}

// Nights unpacks night 0 of "home", "tricky" or "tricky1".
func Nights(t testing.TB, series string) *Series {
	t.Helper()
	s, err := OpenSeries(testenv.Shared(t, "nights", series), filepath.Join(t.TempDir(), series+".img"))
	testenv.Must(t, err)
	s.t = t
	return s
}

// Advance calls Next, and ends the test if that fails. The series must come from Nights.
func (s *Series) Advance() {
	s.t.Helper()
	testenv.Must(s.t, s.Next())
}

// Manifest returns the kernel's listing of the current night. The series must come from Nights.
func (s *Series) Manifest() Manifest {
	s.t.Helper()
	var text bytes.Buffer
	_, err := decompress(s.file(s.Night, "tsv"), &text)
	testenv.Must(s.t, err)
	return ParseManifest(s.t, text.String())
}

// OpenSeries unpacks night 0 of the series in dir to image.
func OpenSeries(dir, image string) (*Series, error) {
	s := &Series{Image: image, dir: dir}
	return s, Unpack(s.file(0, "img"), image)
}

func (s *Series) file(night int, kind string) string {
	return filepath.Join(s.dir, fmt.Sprintf("night%d.%s.zst", night, kind))
}

// Next turns the image into the next night's, in place.
func (s *Series) Next() error {
	var delta bytes.Buffer
	if _, err := decompress(s.file(s.Night+1, "delta"), &delta); err != nil {
		return err
	}
	image, err := os.OpenFile(s.Image, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(applyDelta(image, &delta), image.Close()); err != nil {
		return fmt.Errorf("%s: night %d: %w", s.Image, s.Night+1, err)
	}
	s.Night++
	return nil
}

func applyDelta(image *os.File, delta *bytes.Buffer) error {
	const block = 4096
	var header struct {
		Magic     [8]byte
		ImageSize uint64
		Count     uint32
		Before    [sha256.Size]byte
	}
	err := binary.Read(delta, binary.LittleEndian, &header)
	if err != nil || string(header.Magic[:]) != "NIGHTDL1" || delta.Len() != int(header.Count)*(4+block) {
		return errors.New("not a delta")
	}
	numbers := make([]uint32, header.Count)
	if err := binary.Read(delta, binary.LittleEndian, numbers); err != nil {
		return err
	}
	before, old := sha256.New(), make([]byte, block)
	for _, n := range numbers {
		if _, err := image.ReadAt(old, int64(n)*block); err != nil {
			return err
		}
		before.Write(old)
	}
	if !bytes.Equal(before.Sum(nil), header.Before[:]) {
		return errors.New("the image is not as the night before left it")
	}
	for _, n := range numbers {
		if _, err := image.WriteAt(delta.Next(block), int64(n)*block); err != nil {
			return err
		}
	}
	return nil
}
