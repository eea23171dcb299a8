package tape

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	readBufferSize = 256 << 10 // stays in a core's cache from reading to hashing
	buffersAhead   = 8
)

// Buffer is memory that a Reader's data lies in. See Reader.Buffer.
type Buffer struct {
	data  []byte // whole records
	err   error  // what ended the volume after data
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

// readAhead reads the volume in a goroutine, up to a buffer with an error or
// until stop is closed.
func (v *Volume) readAhead(stop <-chan struct{}) <-chan *Buffer {
	filled := make(chan *Buffer, buffersAhead)
	stream, release := v.stream, v.release
	v.release = nil // nobody waits for the goroutine, as a pipe may block it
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

// fill is not io.ReadFull, which reports a clean end as a decompressor does a cut.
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
