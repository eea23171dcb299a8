package tape

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/warmdump/warmdump/ufs"
)

// maxAttributeArea is far above the two blocks that UFS allows.
const maxAttributeArea = 1 << 20

// File is one inode of an archive.
type File struct {
	ufs.Attr
	Major, Minor uint32 // Major and Minor are set for a device.

	// The remaining fields are valid once Reader.Data has run to its end.
	Attributes []Attribute
	Loss       error // Loss says what is wrong with the contents or attributes, if anything.
	// Deleted says that the file was deleted while dump read a mounted volume. Truncated says that it was truncated, in which
	// case its contents end at Length instead of Size.
	Deleted, Truncated bool
	Length             int64
}

// Attribute is an extended attribute. Its name has the form that hosts use, such as "user.x".
type Attribute struct {
	Name  string
	Value []byte
}

// File.Loss is one of these errors, unless it is about extended attributes.
var (
	ErrIncomplete = errors.New("the archive lacks part of its contents")
	ErrUnreadable = errors.New("dump could not read all of it, and wrote zeros")
)

// fileState is the position in the file that is being read. The file's slots hold its contents, and then its attribute
// area.
type fileState struct {
	*File
	open      bool
	dataSlots int64
	before    int64 // before counts the slots of the file's earlier headers.
	slot      int   // slot is the next slot of the current header.
	area      []byte
}

var noSlots [MaxSlots]byte

func (r *Reader) beginFile() error {
	f := &File{Attr: r.h.Attr}
	switch f.Mode.Type() {
	case ufs.TypeFile, ufs.TypeDir, ufs.TypeSymlink:
	case ufs.TypeChar, ufs.TypeBlock:
		f.Major, f.Minor = ufs.DeviceNumbers(f.Rdev)
		f.Size = 0
	case ufs.TypeFIFO, ufs.TypeSocket, ufs.TypeWhiteout:
		f.Size = 0
	default:
		return fmt.Errorf("unknown file type %#o", f.Mode.Type())
	}
	switch {
	case f.Size < 0 || f.Size > maxFileSize:
		return fmt.Errorf("impossible size %d", uint64(f.Size))
	case f.ExtSize < 0 || f.ExtSize > maxAttributeArea:
		return fmt.Errorf("impossible attribute size %d", uint32(f.ExtSize))
	}
	if r.first.linux {
		if err := r.beginLinuxFile(f); err != nil {
			return err
		}
	}
	f.Length = f.Size
	r.file = fileState{File: f, open: true, dataSlots: records(f.Size)}
	return nil
}

// Data yields the contents of the file that Next returned, by rising offset. Ranges that it leaves out are holes. The
// bytes are valid until the next iteration.
func (r *Reader) Data() iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		for r.file.open {
			if offset, data := r.nextRun(); len(data) > 0 && !yield(offset, data) {
				return
			}
		}
	}
}

// Skip reads and discards the rest of the current file.
func (r *Reader) Skip() {
	for r.file.open {
		r.nextRun()
	}
}

// Buffer returns the buffer that holds the bytes that Data has just yielded. A caller can Hold it to use them later.
func (r *Reader) Buffer() *Buffer { return r.in.buffer }

// nextRun reads the file's next run of records, or its next header. It returns no data for a header or attributes.
func (r *Reader) nextRun() (offset int64, data []byte) {
	f := &r.file
	slots := r.h.Present[f.slot:r.h.Count]
	if bytes.Equal(slots, noSlots[:len(slots)]) {
		r.nextFileHeader()
		return 0, nil
	}
	for ; slots[0] == 0; slots = slots[1:] {
		f.slot++
	}
	run := bytes.IndexByte(slots, 0)
	if run < 0 {
		run = len(slots)
	}
	at := f.before + int64(f.slot)
	if at < f.dataSlots {
		run = int(min(int64(run), f.dataSlots-at))
	}
	if data = r.in.next(run); data == nil {
		r.findHeader()
		r.endFile(at)
		return 0, nil
	}
	f.slot += len(data) / RecordSize
	if at >= f.dataSlots {
		f.area = append(f.area, data[:min(len(data), int(f.ExtSize)-len(f.area))]...)
		return 0, nil
	}
	offset = at * RecordSize
	return offset, data[:min(int64(len(data)), f.Size-offset)]
}

// nextFileHeader applies the marks of the current header and reads the next. The file ends unless that continues it.
func (r *Reader) nextFileHeader() {
	f := &r.file
	if r.h.Marks&MarkDamaged != 0 {
		f.Loss = ErrUnreadable
	}
	if f.Deleted, f.Truncated = r.h.Marks&MarkGone != 0, r.h.Marks&MarkCut != 0; f.Truncated {
		f.Length = int64(min(r.h.Sum, uint64(f.Size)))
	}
	f.before, f.slot = f.before+int64(r.h.Count), 0
	r.nextHeader()
	if !r.haveHeader || r.afterGap || r.h.Kind != KindMore || r.h.Attr.Ino != f.Ino {
		r.endFile(f.before)
	}
}

func (r *Reader) endFile(slots int64) {
	f := &r.file
	f.open = false
	var err error
	switch {
	case r.first.linux:
		f.Attributes, err = r.readLinuxAttributes(f.Ino)
	case len(f.area) < int(f.ExtSize):
		err = errors.New("the archive lacks part of them")
	case len(f.area) > 0:
		f.Attributes, err = Attributes(ufs.ExtAttrs(r.first.Order, f.area))
	}
	if slots < f.dataSlots {
		f.Loss = ErrIncomplete
	} else if err != nil && f.Loss == nil && !f.Deleted && !f.Truncated {
		f.Loss = fmt.Errorf("extended attributes: %w", err)
	}
}

// Attributes collects the attributes of an attribute area. At damage it returns an error, and the attributes before it.
func Attributes(area iter.Seq2[ufs.ExtAttr, error]) (list []Attribute, _ error) {
	for a, err := range area {
		if err != nil {
			return list, err
		}
		list = append(list, Attribute{a.HostName(), a.Value})
	}
	return list, nil
}
