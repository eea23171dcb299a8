package tape

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/warmdump/warmdump/ufs"
)

// maxMapRecords covers every 32-bit inode number.
const maxMapRecords = 1 << 32 / 8 / RecordSize

// Reader reads one archive, front to back. Damage does not stop it: it reports
// each fault and goes on at the next sound header.
type Reader struct {
	// InUse and Dumped are the archive's maps; nil if lost.
	InUse, Dumped ufs.Bitmap
	// Lost has the inodes that dump could not read, and wrote no header for. It is
	// set once Next has returned nil.
	Lost []ufs.Ino

	first  *Volume
	in     recordStream
	h      Header
	raw    []byte // h's record, until the next read
	have   bool   // h is a header whose data is next
	broken bool   // records were lost just before h
	faults int
	file   fileState
}

// NewReader reads the maps of the archive on volumes, which are sorted and
// begin with volume 1. Once ctx is done, the archive seems to end.
func NewReader(ctx context.Context, volumes []*Volume, fault func(error)) *Reader {
	r := &Reader{first: volumes[0]}
	r.in = recordStream{ctx: ctx, later: volumes[1:], fault: func(err error) {
		r.faults++
		fault(err)
	}}
	r.in.begin(r.first)
	r.nextHeader()
	if r.have && r.h.Kind == KindVolume {
		r.nextHeader()
	}
	r.InUse = r.readMap(KindInUseMap)
	r.Dumped = r.readMap(KindDumpedMap)
	if r.faults == 0 && ctx.Err() == nil && (r.InUse == nil || r.Dumped == nil) {
		r.in.faultf("the inode maps are missing")
	}
	return r
}

// Close stops reading. The volumes stay the caller's to close.
func (r *Reader) Close() { r.in.close() }

// Sealed reports whether the archive carries a checksum of its contents, which
// the Reader checks at the end.
func (r *Reader) Sealed() bool { return r.first.Marks&MarkSealed != 0 }

// Faults counts the faults reported so far.
func (r *Reader) Faults() int { return r.faults }

// DirFormat is the format of the archive's directories.
func (r *Reader) DirFormat() ufs.DirFormat {
	return ufs.DirFormat{Order: r.first.Order, Old: r.first.UFS1 && r.first.Flags&FlagNewInodes == 0, Block: 512}
}

// Next returns the next file, skipping what is unread of the last, or nil at the end.
func (r *Reader) Next() *File {
	r.Skip()
	for r.have {
		switch r.h.Kind {
		case KindEnd:
			r.readEnd()
			return nil
		case KindInode:
			err := r.beginFile()
			if err == nil {
				return r.file.File
			}
			r.in.faultf("record %d: inode %d: %w", r.h.Record, r.h.Attr.Ino, err)
			r.broken = true
		case KindDumpedMap: // old dumps repeat it on each volume
		default:
			if !r.broken {
				r.in.faultf("record %d: header of type %d is out of place", r.h.Record, r.h.Kind)
			}
			r.broken = true
		}
		broken := r.broken
		r.readData(func([]byte) {})
		r.broken = r.broken || broken
	}
	return nil
}

// readData passes on the data records of the header in hand, and reads the next header.
func (r *Reader) readData(use func([]byte)) {
	for left := r.h.DataRecords(); left > 0; {
		data := r.in.next(left)
		if data == nil {
			r.findHeader()
			return
		}
		use(data)
		left -= len(data) / RecordSize
	}
	r.nextHeader()
}

// readMap keeps no trailing zeros, so that an empty map of any length costs nothing.
func (r *Reader) readMap(kind Kind) ufs.Bitmap {
	if !r.have || r.h.Kind != kind {
		return nil
	}
	bits, zeros := ufs.Bitmap{}, 0
	r.readData(func(data []byte) {
		if used := bytes.TrimRight(data, "\x00"); len(used) > 0 {
			bits = append(append(bits, make([]byte, zeros)...), used...)
			zeros = -len(used)
		}
		zeros += len(data)
	})
	return bits
}

// nextHeader reads the header that must come next.
func (r *Reader) nextHeader() {
	r.have, r.broken = false, false
	if r.raw = r.in.next(1); r.raw == nil {
		r.findHeader()
		return
	}
	number := r.in.number - 1
	if err := r.decode(); err != nil {
		r.in.faultf("record %d: %w", number, err)
		r.findHeader()
		return
	}
	switch {
	case r.in.isNumber(r.h.Record, number):
	case !r.Sealed() && r.in.newVolume && r.in.isNumber(r.h.Record, number-1):
		r.in.number-- // stock dump does not count a header forced by the end of a tape
	default:
		r.in.faultf("record %d is numbered %d", number, r.h.Record)
		if r.broken = r.h.Record > number; r.broken {
			r.in.number = r.h.Record + 1
		}
	}
	r.have, r.in.newVolume = true, false
}

// findHeader searches for the next header after damage. The dates and the
// number tell it from a header in a file that is itself an archive.
func (r *Reader) findHeader() {
	r.have, r.broken = false, true
	start := r.in.number
	for !r.in.ended {
		if r.raw = r.in.next(1); r.raw != nil && r.decode() == nil && r.h.Record >= start-1 {
			r.in.number, r.have = r.h.Record+1, true
			return
		}
	}
}

func (r *Reader) decode() error {
	h := &r.h
	if err := h.Decode(r.raw); err != nil {
		return err
	}
	limit := MaxSlots
	switch h.Kind {
	case KindInode, KindMore:
	case KindInUseMap, KindDumpedMap, KindVolume, KindEnd: // the last two may have a map's count
		limit = maxMapRecords
	default:
		return fmt.Errorf("header of unknown type %d", h.Kind)
	}
	if h.Count > limit {
		return fmt.Errorf("header counts %d records", h.Count)
	}
	if !h.Date.Equal(r.first.Date) || !h.Base.Equal(r.first.Base) || h.Order != r.first.Order || h.ID != r.first.ID {
		return errors.New("header of another dump")
	}
	return nil
}

func (r *Reader) readEnd() {
	for r.have && r.Sealed() {
		if r.h.Kind == KindEnd {
			r.Lost = r.h.appendLost(r.Lost)
		}
		if r.h.Kind != KindEnd || r.h.Sum != r.in.sumBeforeLast() {
			r.in.faultf("the checksum does not match: the archive is damaged, and any file in it may be wrong")
			break
		}
		if r.h.Marks&MarkFinal != 0 {
			break
		}
		r.nextHeader()
	}
	r.have = false
	if !r.in.ended {
		r.in.finishVolume()
		r.in.close()
	}
}
