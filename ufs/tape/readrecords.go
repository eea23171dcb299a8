package tape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

// recordStream joins the volumes of an archive into one sequence of records, and computes their Seal.
type recordStream struct {
	ctx    context.Context
	fault  func(error)
	faults int
	volume *Volume
	later  []*Volume

	filled <-chan *Buffer
	stop   chan struct{}
	buffer *Buffer // buffer is nil between volumes.
	at     int     // at counts the bytes of buffer that have been returned.
	sealed int     // sealed counts the bytes of buffer that have been added to seal.
	seal   Seal

	number    int64 // number is the number of the next record.
	newVolume bool  // A volume has begun since the last header.
	ended     bool
}

func (s *recordStream) faultf(format string, args ...any) {
	s.faults++
	s.fault(fmt.Errorf("%s: %w", s.volume.Name, fmt.Errorf(format, args...)))
}

// next returns from 1 to n records. It returns nil at the end of the archive, and once for each gap in the records.
func (s *recordStream) next(n int) []byte {
	for !s.ended {
		// A medium that filled up may end with records that the next volume repeats. They are read from there.
		left := int64(n)
		if len(s.later) > 0 && s.later[0].Record >= s.number {
			left = min(left, s.later[0].Record-s.number)
		}
		switch {
		case left > 0 && s.buffer != nil && s.at < len(s.buffer.data):
			size := min(int(left)*RecordSize, len(s.buffer.data)-s.at)
			s.at += size
			s.number += int64(size / RecordSize)
			return s.buffer.data[s.at-size : s.at]
		case left > 0 && s.filled != nil && (s.buffer == nil || s.buffer.err == nil):
			s.nextBuffer()
		case !s.nextVolume():
			return nil
		}
	}
	return nil
}

func (s *recordStream) nextBuffer() {
	s.dropBuffer()
	select {
	case s.buffer = <-s.filled:
	case <-s.ctx.Done():
	}
	if s.ctx.Err() != nil {
		s.close()
	}
}

func (s *recordStream) dropBuffer() {
	if s.buffer != nil {
		s.seal.Add(s.buffer.data[s.sealed:s.at])
		s.buffer.Release()
	}
	s.buffer, s.at, s.sealed = nil, 0, 0
}

// sumBeforeLast returns the Seal's sum of all the records before the one that next has just returned.
func (s *recordStream) sumBeforeLast() uint64 {
	s.seal.Add(s.buffer.data[s.sealed : s.at-RecordSize])
	s.sealed = s.at - RecordSize
	return s.seal.Sum()
}

func (s *recordStream) begin(v *Volume) {
	s.volume = v
	if v.stream == nil {
		if err := v.reopen(); err != nil {
			s.faultf("%w", err)
			return
		}
	}
	s.stop = make(chan struct{})
	s.filled = v.readAhead(s.stop)
}

// nextVolume moves to the next volume and skips its header. It reports whether the records continue without a gap.
func (s *recordStream) nextVolume() bool {
	s.finishVolume()
	if s.ended {
		return false
	}
	if len(s.later) == 0 {
		s.faultf("cut off after %d records, or volume %d is missing", s.number, s.volume.Volume+1)
		s.close()
		return false
	}
	v := s.later[0]
	whole := v.Volume == s.volume.Volume+1 && s.isNumber(v.Record, s.number)
	if v.Volume != s.volume.Volume+1 {
		s.faultf("volume %d, which follows this one, is missing", s.volume.Volume+1)
	} else if !whole {
		s.faultf("ends before record %d, but volume %d begins with record %d", s.number, v.Volume, v.Record)
	}
	if !whole {
		s.number = v.Record
	}
	s.later, s.newVolume = s.later[1:], true
	s.begin(v)
	if s.filled != nil {
		s.nextBuffer()
	}
	if s.buffer != nil && len(s.buffer.data) > 0 {
		s.at = RecordSize
		s.number++
	}
	return whole
}

// isNumber reports whether a header's record number is the expected one. The UFS1 format stores only 32 bits of it.
func (s *recordStream) isNumber(written, want int64) bool {
	return written == want || s.volume.UFS1 && int32(written) == int32(want)
}

// finishVolume closes the volume, and reports any read error. It first reads a compressed volume to its end, where the
// decompressor verifies its own checksum.
func (s *recordStream) finishVolume() {
	for s.volume.compressed && s.buffer != nil && s.buffer.err == nil {
		s.nextBuffer()
	}
	if b := s.buffer; b != nil && b.err != nil && !errors.Is(b.err, io.EOF) && (s.volume.compressed || s.at == len(b.data)) {
		s.faultf("after record %d: %w", s.number, WithoutPath(b.err))
	}
	s.closeVolume()
}

func (s *recordStream) closeVolume() {
	s.dropBuffer()
	if s.filled != nil {
		close(s.stop)
		s.filled = nil
	}
	s.volume.Close()
}

func (s *recordStream) close() {
	s.closeVolume()
	s.ended = true
}

const (
	readBufferSize = 256 << 10 // A buffer of this size stays in a core's cache until it is hashed.
	buffersAhead   = 8
)

// Buffer is reference-counted memory that holds the data of a Reader. See Reader.Buffer.
type Buffer struct {
	data  []byte // data holds whole records only.
	err   error  // err, if set, is why the volume ends after data.
	holds atomic.Int32
}

var readBuffers = sync.Pool{New: func() any { return &Buffer{data: make([]byte, readBufferSize)} }}

// Hold keeps the buffer's data valid until the matching Release.
func (b *Buffer) Hold() { b.holds.Add(1) }

// Release ends a Hold. Any goroutine may call it.
func (b *Buffer) Release() {
	if b.holds.Add(-1) == 0 {
		readBuffers.Put(b)
	}
}

// readAhead reads the volume into buffers in a goroutine. It stops after a buffer with an error, or when stop is closed.
func (v *Volume) readAhead(stop <-chan struct{}) <-chan *Buffer {
	filled := make(chan *Buffer, buffersAhead)
	stream, release := v.stream, v.release
	v.release = nil // The goroutine releases the decompressor, since a pipe may block it and nobody waits for it.
	go func() {
		if release != nil {
			defer release()
		}
		for more := true; more; {
			b := readBuffers.Get().(*Buffer)
			b.Hold()
			b.fill(stream)
			more = b.err == nil
			select {
			case filled <- b:
			case <-stop:
				return
			}
		}
	}()
	return filled
}

// fill reads until the buffer is full or r fails. It avoids io.ReadFull, whose io.ErrUnexpectedEOF after a clean end
// could not be told from the same error of a decompressor with truncated input.
func (b *Buffer) fill(r io.Reader) {
	b.data, b.err = b.data[:cap(b.data)], nil
	filled := 0
	for filled < len(b.data) && b.err == nil {
		var n int
		n, b.err = r.Read(b.data[filled:])
		filled += n
	}
	b.data = b.data[:filled-filled%RecordSize]
}
