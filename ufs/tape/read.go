package tape

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/warmdump/warmdump/ufs"
)

// maxMapRecords is the size of a map that has a bit for every 32-bit inode number.
const maxMapRecords = 1 << 32 / 8 / RecordSize

// Reader reads one archive from start to end. It does not stop at damage: it reports each fault and continues at the
// next valid header.
type Reader struct {
	// InUse and Dumped are the archive's maps. A map that was lost to damage is nil.
	InUse, Dumped ufs.Bitmap
	// Lost lists the inodes that dump could not read and wrote no header for. It is set once Next has returned nil.
	Lost []ufs.Ino

	first      *Volume
	in         recordStream
	h          Header // h is the current header.
	raw        []byte // raw is h's record. It is valid until the next read.
	haveHeader bool   // h is valid, and its data comes next.
	afterGap   bool   // Records were lost just before h.
	file       fileState
}

// NewReader starts to read an archive, and reads its maps. The volumes must be sorted and begin with volume 1. The
// Reader calls fault for each fault. Once ctx is done, it behaves as if the archive had ended.
func NewReader(ctx context.Context, volumes []*Volume, fault func(error)) *Reader {
	r := &Reader{first: volumes[0], in: recordStream{ctx: ctx, later: volumes[1:], fault: fault}}
	r.in.begin(r.first)
	r.nextHeader()
	if r.haveHeader && r.h.Kind == KindVolume {
		r.nextHeader()
	}
	r.InUse = r.readMap(KindInUseMap)
	r.Dumped = r.readMap(KindDumpedMap)
	if r.in.faults == 0 && ctx.Err() == nil && (r.InUse == nil || r.Dumped == nil) {
		r.in.faultf("the inode maps are missing")
	}
	return r
}

// Close stops reading. The caller must still close the volumes.
func (r *Reader) Close() { r.in.close() }

// Sealed reports whether the archive has a checksum of its contents. The Reader checks it at the end.
func (r *Reader) Sealed() bool { return r.first.Marks&MarkSealed != 0 }

// Faults counts the faults reported so far.
func (r *Reader) Faults() int { return r.in.faults }

// DirFormat is the format of the archive's directories.
func (r *Reader) DirFormat() ufs.DirFormat {
	return ufs.DirFormat{Order: r.first.Order, Old: r.first.UFS1 && r.first.Flags&FlagNewInodes == 0, Block: dirBlock}
}

// Next skips the rest of the current file and returns the next one. It returns nil at the end of the archive.
func (r *Reader) Next() *File {
	r.Skip()
	for r.haveHeader {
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
			r.afterGap = true
		case KindDumpedMap: // Old dumps repeat this map on each volume.
		default:
			if !r.afterGap {
				r.in.faultf("record %d: header of type %d is out of place", r.h.Record, r.h.Kind)
			}
			r.afterGap = true
		}
		afterGap := r.afterGap
		r.readData(func([]byte) {})
		r.afterGap = r.afterGap || afterGap
	}
	return nil
}

// readData passes the data records of the current header to use, and reads the next header.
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

// readMap reads a map of the given kind, if one comes next. It drops trailing zeros, so that an empty map of any length
// takes no memory.
func (r *Reader) readMap(kind Kind) ufs.Bitmap {
	if !r.haveHeader || r.h.Kind != kind {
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

// nextHeader reads the next record, which should be a header. If it is not, nextHeader searches for one.
func (r *Reader) nextHeader() {
	r.haveHeader, r.afterGap = false, false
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
		r.in.number-- // The stock dump does not count a volume header that the end of a tape forced.
	default:
		r.in.faultf("record %d is numbered %d", number, r.h.Record)
		if r.afterGap = r.h.Record > number; r.afterGap {
			r.in.number = r.h.Record + 1
		}
	}
	r.haveHeader, r.in.newVolume = true, false
}

// findHeader searches for the next header after damage. A dumped file may itself be an archive, so a header is accepted
// only if its dates and its record number fit this one.
func (r *Reader) findHeader() {
	r.haveHeader, r.afterGap = false, true
	start := r.in.number
	for !r.in.ended {
		if r.raw = r.in.next(1); r.raw != nil && r.decode() == nil && r.h.Record >= start-1 {
			r.in.number, r.haveHeader = r.h.Record+1, true
			return
		}
	}
}

// decode decodes r.raw into r.h, and checks that it is a plausible header of this archive.
func (r *Reader) decode() error {
	h := &r.h
	if err := h.Decode(r.raw); err != nil {
		return err
	}
	limit := MaxSlots
	switch h.Kind {
	case KindInode, KindMore:
	case KindInUseMap, KindDumpedMap, KindVolume, KindEnd: // The last two may have a map's count.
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

// readEnd reads the end records, checks the seal and collects the lost inodes.
func (r *Reader) readEnd() {
	for r.haveHeader && r.Sealed() {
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
	r.haveHeader = false
	if !r.in.ended {
		r.in.finishVolume()
		r.in.close()
	}
}
