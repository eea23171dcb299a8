package tape

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/warmdump/warmdump/ufs"
)

// MaxBlockKiB is the largest block that dump(8) writes.
const MaxBlockKiB = 1000

var allPresent = bytes.Repeat([]byte{1}, MaxSlots)

// Writer writes one archive. Call Maps first. Then call Begin, Data, Attrs and End for each directory, and after that
// for each other inode, both by rising inode number. Call Close last. After an error, every call returns that error.
type Writer struct {
	out  spool
	swap bool // Directories and attribute areas arrive big-endian.
	err  error

	// These describe the current file. It has a slot for each KiB of its data, and then for each KiB of attributes.
	attr             ufs.Attr
	dataSlots, slots int64
	reached          int64  // reached is the offset from slot 0 at which the bytes added so far end.
	header           fields // header is not finished yet. Its b is nil between files.
	first, limit     int64  // The header describes the slots in [first, limit).
}

// NewWriter starts an archive that is written in blocks of blockKiB records.
//
// info.Order is the byte order of the directories and attribute areas that the
// Writer will be given. The archive is always little-endian with the UFS2
// magic, the one form that every restore reads without loss.
func NewWriter(m Medium, info Info, blockKiB int) (*Writer, error) {
	if blockKiB < 1 || blockKiB > MaxBlockKiB {
		return nil, fmt.Errorf("a block of %d KiB is not between 1 and %d", blockKiB, MaxBlockKiB)
	}
	w := &Writer{swap: info.Order == binary.BigEndian}
	info.Order, info.UFS1 = binary.LittleEndian, false
	w.out.init(m, info, blockKiB*RecordSize)
	return w, nil
}

// Records returns how many records have been written to the medium. It may be called from any goroutine.
func (w *Writer) Records() int64 { return w.out.written.Load() }

// Volumes returns how many volumes were started.
func (w *Writer) Volumes() int { return w.out.volume.Volume }

// Maps writes the set of inodes in use and the set of those that will follow.
func (w *Writer) Maps(inUse, dumped ufs.Bitmap) error {
	count := int(max(1, records(int64(max(len(inUse), len(dumped))))))
	if w.checkBetweenFiles() {
		w.err = w.addMap(KindInUseMap, inUse, count)
	}
	if w.err == nil {
		w.err = w.addMap(KindDumpedMap, dumped, count)
	}
	return w.err
}

func (w *Writer) addMap(kind Kind, bits []byte, count int) error {
	h, err := w.out.beginHeader(kind, &ufs.Attr{}, count)
	if err != nil {
		return err
	}
	w.out.finishHeader(h, 0, 0)
	for w.out.mapRecordsLeft = count; w.out.mapRecordsLeft > 0; w.out.mapRecordsLeft-- {
		if err := w.out.makeRoom(); err != nil {
			return err
		}
		record := w.out.grow(RecordSize)
		n := copy(record, bits)
		clear(record[n:])
		bits = bits[n:]
	}
	return nil
}

// Begin starts a file.
func (w *Writer) Begin(a *ufs.Attr) error {
	if !w.checkBetweenFiles() {
		return w.err
	}
	w.attr = *a
	w.attr.Size = dataSize(a)
	if w.attr.Size < 0 || w.attr.Size > maxFileSize || a.ExtSize < 0 || records(int64(a.ExtSize)) >= MaxSlots {
		return w.fail("its size is out of range")
	}
	w.dataSlots = records(w.attr.Size)
	w.slots = w.dataSlots + records(int64(a.ExtSize))
	w.reached, w.limit = 0, 0
	w.beginHeader(KindInode)
	return w.err
}

// Data adds spans of the file, by rising offset. data holds the bytes of all the spans, one after the other. Any range
// that no span covers is a hole.
func (w *Writer) Data(spans []ufs.Span, data []byte) error {
	if !w.checkInFile() {
		return w.err
	}
	for _, s := range spans {
		if s.Offset < w.reached || s.Offset%dirBlock != 0 || s.Length < 0 ||
			s.Length > w.attr.Size-s.Offset || s.Length > int64(len(data)) {
			return w.fail("a span is out of order or out of range")
		}
		for offset, rest := s.Offset, data[:s.Length]; len(rest) > 0 && w.err == nil; {
			added := w.add(offset, rest)
			if w.swap && w.attr.Mode.Type() == ufs.TypeDir {
				swapDirectory(added)
			}
			offset, rest = offset+int64(len(added)), rest[len(added):]
		}
		data = data[s.Length:]
	}
	if len(data) > 0 {
		return w.fail("it has data outside its spans")
	}
	return w.err
}

// Attrs adds the file's attribute area, after all its data.
func (w *Writer) Attrs(area []byte) error {
	if !w.checkInFile() {
		return w.err
	}
	if len(area) != int(w.attr.ExtSize) || w.reached > w.attr.Size {
		return w.fail("its attribute area is repeated or has the wrong size")
	}
	w.fillLastRecord()
	if len(area) > 0 && w.err == nil {
		if added := w.add(w.dataSlots*RecordSize, area); w.swap {
			swapAttrs(added)
		}
	}
	return w.err
}

// End finishes the file. If damaged is set, the archive records that zeros replace some of the file's bytes, and a
// missing attribute area is written as zeros.
func (w *Writer) End(damaged bool) error {
	if damaged {
		return w.end(MarkDamaged, 0)
	}
	return w.end(0, 0)
}

// EndDeleted finishes a file that has been deleted since the maps were made.
func (w *Writer) EndDeleted() error { return w.end(MarkGone, 0) }

// EndTruncated finishes a file that was truncated to this length while it was read.
func (w *Writer) EndTruncated(length int64) error { return w.end(MarkCut, length) }

func (w *Writer) end(marks Marks, length int64) error {
	if !w.checkInFile() {
		return w.err
	}
	if w.attr.ExtSize > 0 && w.reached <= w.attr.Size {
		if marks == 0 {
			return w.fail("its attribute area is missing")
		}
		w.err = w.Attrs(make([]byte, w.attr.ExtSize))
	}
	if w.fillLastRecord(); w.err != nil {
		return w.err
	}
	w.header.put64(atSum, uint64(length))
	w.finishHeader(marks)
	return nil
}

// Close writes the end records and flushes the buffer, but leaves the medium open. lost lists the inodes that could not
// be read and were not written as damaged files.
func (w *Writer) Close(lost ...ufs.Ino) error {
	if !w.checkBetweenFiles() {
		return w.err
	}
	if w.err = w.out.close(lost); w.err != nil {
		return w.err
	}
	w.err = errors.New("the archive is closed")
	return nil
}

// add buffers the data at a file offset, as far as one header covers it, and returns the buffered copy.
func (w *Writer) add(offset int64, data []byte) []byte {
	slot, skip := offset/RecordSize, int(offset%RecordSize)
	for slot >= w.limit {
		w.finishHeader(0)
		if w.beginHeader(KindMore); w.err != nil {
			return nil
		}
	}
	data = data[:min(len(data), int(w.limit-slot)*RecordSize-skip)]
	count := int(records(int64(skip + len(data))))
	copy(w.header.b[atPresent+slot-w.first:], allPresent[:count])

	size := count * RecordSize
	if slot < records(w.reached) { // The previous span has already added the first half of this record.
		w.out.grow(size - RecordSize)
	} else {
		clear(w.out.grow(size)[:skip])
	}
	into := w.out.buf[len(w.out.buf)-size+skip:]
	clear(into[copy(into, data):])
	w.reached = offset + int64(len(data))
	return into[:len(data)]
}

// fillLastRecord writes the file's last record even if it lies in a hole. A BSD restore seeks over holes, and would
// otherwise leave the file too short.
func (w *Writer) fillLastRecord() {
	if w.err == nil && records(w.reached) < w.dataSlots {
		w.add((w.dataSlots-1)*RecordSize, []byte{0})
	}
}

func (w *Writer) beginHeader(kind Kind) {
	w.first, w.limit = w.limit, min(w.limit+MaxSlots, w.slots)
	if w.limit < w.slots {
		// Keep a data slot for the last header. Some restores lose the next file if it has only attributes.
		w.limit = min(w.limit, w.dataSlots-1)
	}
	w.header, w.err = w.out.beginHeader(kind, &w.attr, int(w.limit-w.first))
}

func (w *Writer) finishHeader(marks Marks) {
	w.out.finishHeader(w.header, int(max(0, records(w.reached)-w.first)), marks)
	w.header = fields{}
}

// checkBetweenFiles reports whether the Writer has no error and no open file. An open file becomes its error.
func (w *Writer) checkBetweenFiles() bool {
	if w.err == nil && w.header.b != nil {
		_ = w.fail("it was not ended")
	}
	return w.err == nil
}

// checkInFile reports whether the Writer has no error and an open file. The lack of a file becomes its error.
func (w *Writer) checkInFile() bool {
	if w.err == nil && w.header.b == nil {
		w.err = errors.New("no file was begun")
	}
	return w.err == nil
}

func (w *Writer) fail(why string) error {
	if w.err == nil {
		w.err = fmt.Errorf("cannot archive inode %d: %s", w.attr.Ino, why)
	}
	return w.err
}

const (
	dirBlock      = 512 // No entry of an archived directory crosses a multiple of this size.
	dirEntryFixed = 8   // An entry starts with a 32-bit inode, a 16-bit length, a type and a name length.
	extAttrFixed  = 7   // An attribute starts with a 32-bit length, a namespace, a padding length and a name length.
)

// swapDirectory turns big-endian directory blocks into little-endian ones.
func swapDirectory(data []byte) {
	for block := range slices.Chunk(data, dirBlock) {
		for len(block) >= dirEntryFixed {
			length := int(binary.BigEndian.Uint16(block[4:]))
			slices.Reverse(block[:4])
			slices.Reverse(block[4:6])
			if length < dirEntryFixed || length > len(block) {
				break
			}
			block = block[length:]
		}
	}
}

// swapAttrs turns a big-endian attribute area into a little-endian one. The values are opaque and stay as they are.
func swapAttrs(area []byte) {
	for len(area) >= extAttrFixed {
		length := int64(binary.BigEndian.Uint32(area))
		slices.Reverse(area[:4])
		if length < extAttrFixed || length > int64(len(area)) {
			return
		}
		area = area[length:]
	}
}
