package source

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

const (
	// pageSize is an alignment that direct I/O accepts on files.
	pageSize = 4096
	// queueDepth is enough reads for a disk to reorder them, or for an SSD to be busy.
	queueDepth = 16
	maxSector  = 16 << 10
	// Two writes that are less than clockTick apart can give a file the same timestamp.
	clockTick = 20 * time.Millisecond
)

// File is a [Source] for an image file, a device, or a section of either. Aligned reads
// use direct I/O, so that a backup does not push the host's data out of its page cache.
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
	// The type is checked first, because open(2) would block on a FIFO.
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

// Hints describes a local disk.
func (f *File) Hints() Hints {
	unit := max(f.sector, pageSize)
	return Hints{Sector: f.sector, Alignment: unit, Skew: f.start % unit, Depth: queueDepth}
}

// Stat describes the whole file or device.
func (f *File) Stat() (fs.FileInfo, error) { return f.buffered.Stat() }

// Identity changes whenever an image file is written, replaced or touched. A device has
// none. It is not reliable while the file's next write could get the same timestamp.
func (f *File) Identity() (id uint64, reliable bool) {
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
	return id, f.HasIdentity(id)
}

// HasIdentity reports whether the file is untouched since Identity returned id.
func (f *File) HasIdentity(id uint64) bool {
	now, _, ok := f.fingerprint()
	return ok && now == id
}

// fingerprint hashes the file's metadata. It leaves out the device number, which can change at a reboot.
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

// Read implements [Source]. The kernel cannot interrupt a read of a disk, so the
// system call is made on a goroutine that can be left behind.
func (f *File) Read(ctx context.Context, p []byte, offset int64) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() { done <- f.read(p, offset) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *File) read(p []byte, offset int64) error {
	length := int64(len(p))
	if ((f.start+offset)|length|int64(address(p)))%f.Hints().Alignment == 0 && offset+length <= f.size {
		// An image is tried again through the page cache, since its file system may demand a larger alignment.
		if _, err := f.readDirect(p, offset); err == nil || f.device {
			return err
		}
	}
	_, err := f.ReadAt(p, offset)
	return err
}

// ReadAt implements io.ReaderAt. It reads no sector outside the range, so it
// can read right beside a bad one.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	want := max(0, min(int64(len(p)), f.size-offset))
	if f.device && want > 0 {
		sectors, at := Hints{Alignment: f.sector}, f.start+offset
		buffer, from := sectors.Align(make([]byte, want+sectors.Slack()), at, want, math.MaxInt64)
		n, err = f.readDirect(buffer, from-f.start)
		n = copy(p[:want], buffer[min(at-from, int64(n)):n])
	} else {
		n, err = f.buffered.ReadAt(p[:want], f.start+offset)
		f.traffic.count(n)
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *File) readDirect(p []byte, offset int64) (int, error) {
	n, err := f.direct.ReadAt(p, f.start+offset)
	f.traffic.count(n)
	return n, err
}

// ReadResident fills p if the host's page cache holds all of it. A device's page cache
// is never used, because it can lag behind the file system that is mounted on the device.
func (f *File) ReadResident(p []byte, offset int64) bool {
	if f.device || offset+int64(len(p)) > f.size || !readResident(f.bufferedFD, p, f.start+offset) {
		return false
	}
	f.traffic.count(len(p))
	return true
}

// TakeTraffic counts the reads of all the file's sections together.
func (f *File) TakeTraffic() (reads, bytes int64) {
	return f.traffic.reads.Swap(0), f.traffic.bytes.Swap(0)
}
