package tape

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/warmdump/warmdump/ufs"
)

// flushSize is small enough that the buffer stays in a core's L2 cache while it is filled, written and hashed.
const flushSize = 256 << 10

// spool buffers records and writes them as blocks and volumes. A header is added before its data and completed in place
// afterwards, so the data is copied only once. The end of a volume is known only after a write. Records are therefore
// hashed after they are written, and those that did not fit are renumbered for the next volume.
type spool struct {
	medium    Medium
	blockSize int
	seal      Seal

	buf            []byte
	headers        []int        // headers holds the offsets of the headers in buf.
	mapRecordsLeft int          // mapRecordsLeft counts the current map's records that are not yet in buf.
	lastIno        ufs.Ino      // lastIno is the inode of the last header that was written.
	written        atomic.Int64 // written counts the records on the medium.

	volume   Header           // volume holds the fields that all headers of the volume share.
	template [RecordSize]byte // template is the encoding of volume.
	tailSum  uint32           // tailSum is the sum of the template's words after the slot bytes.
}

func (s *spool) init(m Medium, info Info, blockSize int) {
	s.medium, s.blockSize = m, blockSize
	s.buf = make([]byte, 0, max(flushSize, blockSize)+(MaxSlots+2)*RecordSize)
	s.volume = Header{Info: info, Flags: FlagNewInodes, Marks: MarkSealed}
	if info.ListsLosses {
		s.volume.Marks |= MarkListsLosses
	}
	if info.KeptIfDamaged {
		s.volume.Marks |= MarkKeptIfDamaged
	}
	s.startVolume()
}

// grow extends the buffer by n bytes and returns them. They are not cleared.
func (s *spool) grow(n int) []byte {
	s.buf = s.buf[:len(s.buf)+n]
	return s.buf[len(s.buf)-n:]
}

// makeRoom makes sure that a header and MaxSlots records fit in the buffer. All headers in it must be finished.
func (s *spool) makeRoom() error {
	if len(s.buf) < max(flushSize, s.blockSize) {
		return nil
	}
	return s.flush()
}

// beginHeader adds a header with no slot present.
func (s *spool) beginHeader(kind Kind, a *ufs.Attr, count int) (fields, error) {
	if err := s.makeRoom(); err != nil {
		return fields{}, err
	}
	number := s.written.Load() + int64(len(s.buf)/RecordSize)
	s.headers = append(s.headers, len(s.buf))
	h := fields{b: (*[RecordSize]byte)(s.grow(RecordSize))}
	copy(h.b[:], s.template[:])
	h.put32(atKind, uint32(kind))
	h.put32(atCount, uint32(count))
	h.putWide(atRecord, atOldRecord, number)
	h.putAttr(a)
	return h, nil
}

// finishHeader sets the marks and the checksum of a header in which only the first used slots can be present. To save
// time, it adds up only the words that can differ from the template.
func (s *spool) finishHeader(h fields, used int, marks Marks) {
	h.put32(atMarks, uint32(s.volume.Marks|marks))
	sum := h.sum(0, atPresent+used) + s.tailSum + h.sum(atRecord, atFirstRecord) + uint32(marks) + h.sum(atSum, RecordSize)
	h.put32(atChecksum, headerWordSum-sum)
}

// flush writes all whole blocks.
func (s *spool) flush() error {
	for len(s.buf) >= s.blockSize {
		err := s.write(len(s.buf) - len(s.buf)%s.blockSize)
		if errors.Is(err, ErrVolumeFull) {
			err = s.nextVolume()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// write writes up to size bytes to the medium, and removes the records that were written whole from the buffer.
func (s *spool) write(size int) error {
	n, err := s.medium.Write(s.buf[:size])
	if err != nil && !errors.Is(err, ErrVolumeFull) {
		return err
	}
	n -= n % RecordSize
	s.seal.Add(s.buf[:n])
	s.written.Add(int64(n / RecordSize))
	gone, _ := slices.BinarySearch(s.headers, n)
	if gone > 0 {
		last := fields{b: (*[RecordSize]byte)(s.buf[s.headers[gone-1]:])}
		s.lastIno = ufs.Ino(last.u32(atIno))
	}
	s.headers = slices.Delete(s.headers, 0, gone)
	for i := range s.headers {
		s.headers[i] -= n
	}
	s.buf = s.buf[:copy(s.buf, s.buf[n:])]
	return err
}

func (s *spool) nextVolume() error {
	if s.written.Load()-s.volume.FirstRecord < 2 {
		return s.noRoom()
	}
	if err := s.medium.NextVolume(); err != nil {
		return err
	}
	s.startVolume()
	return nil
}

func (s *spool) noRoom() error {
	return fmt.Errorf("volume %d has no room for a block of data", s.volume.Volume)
}

// startVolume puts a volume header before the records in the buffer.
func (s *spool) startVolume() {
	s.volume.Volume++
	s.volume.FirstRecord = s.written.Load()
	s.volume.Encode(s.template[:])
	template := fields{b: &s.template}
	template.put32(atChecksum, 0)
	s.tailSum = template.sum(atLabel, RecordSize)

	first := s.volume
	first.Kind, first.Flags, first.Record = KindVolume, FlagNewInodes|FlagNewHeader, s.volume.FirstRecord
	first.Attr.Ino = s.lastIno
	switch {
	case first.Volume == 1:
		first.Count = 1 // No data record follows, but restores expect this count on the first volume.
	case len(s.headers) > 0:
		first.Count = s.headers[0] / RecordSize
	default:
		first.Count = len(s.buf)/RecordSize + s.mapRecordsLeft
	}
	s.grow(RecordSize)
	copy(s.buf[RecordSize:], s.buf)
	first.Encode(s.buf)

	var h Header
	for i := range s.headers {
		s.headers[i] += RecordSize
		record := s.buf[s.headers[i]:]
		if err := h.Decode(record); err != nil {
			panic("tape: flushed an unfinished header")
		}
		h.Volume, h.FirstRecord = first.Volume, first.FirstRecord
		h.Record++
		h.Encode(record)
	}
}

// close fills the last block with end records. It adds more blocks if the list of lost inodes needs them.
func (s *spool) close(lost []ufs.Ino) error {
	for {
		if err := s.flush(); err != nil {
			return err
		}
		body, before := len(s.buf), s.written.Load()
		seal := s.seal
		seal.Add(s.buf)
		end := s.volume
		end.Kind = KindEnd
		for unlisted := lost; len(s.buf) < s.blockSize; {
			end.Record, end.Sum = before+int64(len(s.buf)/RecordSize), seal.Sum()
			unlisted = end.listLost(unlisted)
			record := s.grow(RecordSize)
			if len(s.buf) == s.blockSize && len(unlisted) == 0 {
				end.Marks |= MarkFinal
			}
			end.Encode(record)
			seal.Add(record)
		}
		err := s.write(s.blockSize)
		taken := int(s.written.Load()-before) * RecordSize
		lost = lost[min(len(lost), max(0, taken-body)/RecordSize*lostPerRecord):]
		if err == nil && len(lost) > 0 {
			continue
		}
		if !errors.Is(err, ErrVolumeFull) {
			return err
		}
		if before == s.volume.FirstRecord && body == RecordSize {
			return s.noRoom() // The same block would be written to the next volume, and would not fit either.
		}
		// The next volume's header changes the seal, so the unwritten end records are dropped and built again.
		s.buf = s.buf[:max(0, body-taken)]
		if err := s.nextVolume(); err != nil {
			return err
		}
	}
}
