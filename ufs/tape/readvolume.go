package tape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	headSize = 2 * RecordSize
	// maxZstdWindow is the largest compression window that zstd(1) accepts by default.
	maxZstdWindow = 128 << 20
	// tapeReadSize exceeds the largest block, because a tape drive fails a read that is shorter than the block.
	tapeReadSize = 1 << 20
)

// Volume is one file, pipe or tape of an archive. Opening it reads only its header.
type Volume struct {
	Header
	Name string
	// Regular says that Name is a plain file, which can be opened again.
	Regular bool

	linux      bool // The Linux port of dump wrote the volume.
	compressed bool
	file       io.Closer
	stream     io.Reader // stream reads from the header on. It is nil while the volume is closed.
	release    func()    // release frees the decompressor. Nothing may read stream afterwards.
}

// OpenVolume opens the volume at path, or standard input for "-". The volume may be compressed with zstd or gzip.
func OpenVolume(path string) (*Volume, error) {
	if path == "-" {
		return NewVolume("standard input", os.Stdin)
	}
	v := &Volume{Name: path}
	if err := v.openFile(); err != nil {
		v.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if v.Regular {
		// The file is reopened when it is read. Years of open archives would use up descriptors and memory.
		v.Close()
	}
	return v, nil
}

// NewVolume is like OpenVolume, but reads from r. The caller remains responsible for closing r.
func NewVolume(name string, r io.Reader) (*Volume, error) {
	v := &Volume{Name: name}
	if err := v.readHeader(r); err != nil {
		v.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}

// Close releases the volume's resources, whether or not a Reader has used it.
func (v *Volume) Close() {
	if v.release != nil {
		v.release()
	}
	if v.file != nil {
		_ = v.file.Close()
	}
	v.file, v.stream, v.release = nil, nil, nil
}

// reopen opens a regular file again for reading. It fails if a dump has replaced the file since OpenVolume.
func (v *Volume) reopen() error {
	known := v.Header
	err := v.openFile()
	if err == nil && (v.Info != known.Info || v.Volume != known.Volume) {
		err = errors.New("has been replaced by another archive")
	}
	v.Header = known
	return err
}

func (v *Volume) openFile() error {
	file, err := os.Open(v.Name)
	if err != nil {
		return WithoutPath(err)
	}
	v.file = file
	info, err := file.Stat()
	if err != nil {
		return WithoutPath(err)
	}
	if v.Regular = info.Mode().IsRegular(); !v.Regular {
		return v.readHeader(file)
	}
	return v.readHeader(io.NewSectionReader(file, 0, info.Size()))
}

func (v *Volume) readHeader(r io.Reader) error {
	in := bufio.NewReaderSize(r, readSize(r))
	head, err := in.Peek(headSize)
	if plain, openErr := v.decompress(in, head); openErr != nil {
		return openErr
	} else if plain != nil {
		v.compressed, in = true, bufio.NewReaderSize(plain, headSize)
		head, err = in.Peek(headSize)
	}
	v.stream = in
	switch {
	case len(head) >= RecordSize:
		return v.identify(head)
	case err != io.EOF:
		return WithoutPath(err)
	case len(head) == 0:
		return errors.New("is empty")
	}
	return errors.New("too short for a dump archive")
}

func readSize(r io.Reader) int {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&fs.ModeCharDevice != 0 {
			return tapeReadSize
		}
	}
	return 64 << 10
}

// decompress returns a decompressor for in, or nil if head is not the start of compressed data.
func (v *Volume) decompress(in io.Reader, head []byte) (io.Reader, error) {
	switch {
	// A zstd stream starts with a data frame, or with a skippable frame if pzstd wrote it.
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")),
		len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18":
		decoder, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderConcurrency(1))
		if err == nil {
			v.release = decoder.Close
		}
		return decoder, err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	}
	return nil, nil
}

// identify decodes the volume header from the first two records, and rejects unsupported formats.
func (v *Volume) identify(head []byte) error {
	err := v.Decode(head)
	if err != nil && len(head) == headSize && v.Decode(head[RecordSize:]) == nil && v.Kind == KindInUseMap {
		// The first header is damaged, but the second has the same information.
		head, err = head[RecordSize:], nil
		v.Kind, v.Record = KindVolume, 0
	}
	switch {
	case errors.Is(err, ErrNotHeader):
		return errors.New("not a dump archive")
	case err != nil:
		return fmt.Errorf("record 0: %w", err)
	case v.Kind != KindVolume || v.Volume < 1:
		return errors.New("does not begin with a volume header")
	}
	v.linux = v.fromLinux(head)
	if v.linux && v.Flags&linuxCompressed != 0 {
		return errors.New("archives of Linux dump -z, -j and -y are not supported")
	}
	return nil
}

// WithoutPath strips the operation and the paths from an error of package os, for a message that names the file itself.
func WithoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}
