package tape

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// recordStream joins an archive's volumes into one run of records, and keeps their Seal.
type recordStream struct {
	ctx    context.Context
	fault  func(error)
	volume *Volume
	later  []*Volume

	filled <-chan *Buffer
	stop   chan struct{}
	buffer *Buffer // nil between volumes
	at     int     // bytes of buffer that were handed out
	sealed int     // bytes of buffer that are in seal
	seal   Seal

	number    int64 // of the next record
	newVolume bool  // a volume has begun since the last header
	ended     bool
}

func (s *recordStream) faultf(format string, args ...any) {
	s.fault(fmt.Errorf("%s: %w", s.volume.Name, fmt.Errorf(format, args...)))
}

// next returns 1 to n records. It returns none at the end, and once where
// records are missing.
func (s *recordStream) next(n int) []byte {
	for !s.ended {
		// A medium that fills up may hold records that the next volume repeats.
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

// sumBeforeLast returns the Seal's sum of all but the record just returned.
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

// nextVolume steps over the next volume's header, and reports whether no record was lost.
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

// isNumber compares record numbers, of which the old magic keeps 32 bits.
func (s *recordStream) isNumber(written, want int64) bool {
	return written == want || s.volume.UFS1 && int32(written) == int32(want)
}

// finishVolume reports a read error. It reads compressed data to its end, where its own check is.
func (s *recordStream) finishVolume() {
	for s.volume.compressed && s.buffer != nil && s.buffer.err == nil {
		s.nextBuffer()
	}
	if b := s.buffer; b != nil && b.err != nil && !errors.Is(b.err, io.EOF) && (s.volume.compressed || s.at == len(b.data)) {
		s.faultf("after record %d: %w", s.number, withoutPath(b.err))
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
