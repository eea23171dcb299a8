// Package source reads image files and disk devices, and never writes them.
//
// Bulk reads use direct I/O, so that a backup does not push the host's own
// data out of its page cache. Callers need not align anything.
package source

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

const (
	// pageSize is an alignment that direct I/O accepts on files.
	pageSize = 4096
	// Slack is what ReadBulk needs of its scratch space beyond the read's length.
	Slack = 3 * maxSector

	maxSector = 16 << 10
	// clockTick bounds how long two writes can share a sub-second file time.
	clockTick = 20 * time.Millisecond
)

// File is an image, a device, or a section of one. It is safe for concurrent use.
type File struct {
	buffered, direct *os.File
	bufferedFD       int
	device           bool
	sector           int64
	start, size      int64
	traffic          *traffic
}

type traffic struct{ reads, bytes atomic.Int64 }

func (t *traffic) count(bytes int) {
	t.reads.Add(1)
	t.bytes.Add(int64(bytes))
}

// Open opens an image file or a disk device for reading.
func Open(path string) (*File, error) {
	// Looking first keeps open(2) from waiting on a FIFO.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f := &File{device: info.Mode()&fs.ModeDevice != 0, sector: 512, size: info.Size(), traffic: &traffic{}}
	if !f.device && !info.Mode().IsRegular() {
		cause := "not an image file or a disk device"
		if info.IsDir() {
			cause = "is a directory, " + cause
		}
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New(cause)}
	}
	if f.buffered, err = os.Open(path); err != nil {
		return nil, err
	}
	f.bufferedFD = int(f.buffered.Fd())
	if f.device {
		if f.size, f.sector, err = geometry(f.bufferedFD); err != nil || f.sector < 512 || f.sector > maxSector {
			_ = f.buffered.Close()
			return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a disk device")}
		}
	}
	f.direct = openDirect(f.buffered)
	return f, nil
}

// Close closes the file, for all its sections.
func (f *File) Close() error {
	if f.direct != f.buffered {
		_ = f.direct.Close()
	}
	return f.buffered.Close()
}

// Section returns a view of length bytes from offset, cut at the file's end.
func (f *File) Section(offset, length int64) *File {
	section := *f
	section.start += offset
	section.size = max(0, min(length, f.size-offset))
	return &section
}

// Size returns the length in bytes.
func (f *File) Size() int64 { return f.size }

// IsDevice reports whether this is a device and not an image file.
func (f *File) IsDevice() bool { return f.device }

// SectorSize returns the smallest unit that can be read, or can fail.
func (f *File) SectorSize() int64 { return f.sector }

// Stat describes the whole file or device.
func (f *File) Stat() (fs.FileInfo, error) { return f.buffered.Stat() }

// Identity returns a number that changes whenever an image file is written,
// replaced or touched. A device has none. Nor has a file whose next write could
// still share its timestamp.
func (f *File) Identity() (id uint64, ok bool) {
	id, changed, ok := f.fingerprint()
	if !ok {
		return 0, false
	}
	age := time.Since(changed).Abs()
	if changed.Nanosecond() == 0 {
		return id, age > 2*time.Second
	}
	if age > clockTick {
		return id, true
	}
	time.Sleep(clockTick - age)
	return id, f.Is(id)
}

// Is reports whether the file still has an identity that it had. It never waits.
func (f *File) Is(id uint64) bool {
	now, _, ok := f.fingerprint()
	return ok && now == id
}

// fingerprint leaves out the device number, which does not outlast a reboot.
func (f *File) fingerprint() (id uint64, changed time.Time, ok bool) {
	var st unix.Stat_t
	if f.device || unix.Fstat(f.bufferedFD, &st) != nil {
		return 0, time.Time{}, false
	}
	var facts []byte
	for _, fact := range []int64{int64(st.Ino), st.Size, st.Mtim.Nano(), st.Ctim.Nano(), f.start} {
		facts = binary.LittleEndian.AppendUint64(facts, uint64(fact))
	}
	return xxh3.Hash(facts), time.Unix(st.Ctim.Unix()), true
}

// ReadAt implements io.ReaderAt, touching no sector that it need not.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	want := max(0, min(int64(len(p)), f.size-offset))
	var n int
	var err error
	if f.device && want > 0 {
		var data []byte
		data, err = f.readAligned(make([]byte, want+Slack), offset, want, f.sector)
		n = copy(p, data)
	} else {
		n, err = f.buffered.ReadAt(p[:want], f.start+offset)
		f.traffic.count(n)
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// ReadBulk reads around the page cache, and returns the bytes as a part of
// scratch, which must hold length+Slack bytes.
func (f *File) ReadBulk(scratch []byte, offset, length int64) ([]byte, error) {
	if offset+length > f.size {
		return nil, io.ErrUnexpectedEOF
	}
	return f.readAligned(scratch, offset, length, max(f.sector, pageSize))
}

func (f *File) readAligned(scratch []byte, offset, length, unit int64) ([]byte, error) {
	scratch = scratch[-uintptr(unsafe.Pointer(unsafe.SliceData(scratch)))%pageSize:]
	offset += f.start
	lead := offset % unit
	whole := (lead + length + unit - 1) / unit * unit
	n, err := f.direct.ReadAt(scratch[:whole], offset-lead)
	f.traffic.count(n)
	if int64(n) >= lead+length {
		return scratch[lead : lead+length], nil // the padding may lie past the end
	}
	return scratch[min(lead, int64(n)):n], err
}

// ReadResident fills p if the host's page cache holds all of it, and otherwise
// reports false without waiting. A device's page cache is never used: it can
// lag behind the file system mounted on it.
func (f *File) ReadResident(p []byte, offset int64) bool {
	if f.device || offset+int64(len(p)) > f.size || !readResident(f.bufferedFD, p, f.start+offset) {
		return false
	}
	f.traffic.count(len(p))
	return true
}

// TakeTraffic returns the reads made, by all sections, since the last call.
func (f *File) TakeTraffic() (reads, bytes int64) {
	return f.traffic.reads.Swap(0), f.traffic.bytes.Swap(0)
}
