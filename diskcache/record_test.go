package diskcache

import (
	"bytes"
	"testing"

	"github.com/zeebo/xxh3"
)

// FuzzRecord overwrites part of a record, which must then be refused or still right.
func FuzzRecord(f *testing.F) {
	f.Add([]byte("plain"), []byte{}, 0)
	f.Add([]byte("plain"), []byte("x"), recordHeader+1)
	f.Add(bytes.Repeat([]byte("ab"), 100), []byte{0xff, 0xff, 0xff, 0xff, 0x0f}, recordHeader)
	f.Fuzz(func(t *testing.T, data, corrupt []byte, at int) {
		if len(data) == 0 || len(data) > MaxItem {
			return
		}
		e := Entry{Key: Key{Object: 1, Part: 2}, Version: 3, Sum: xxh3.Hash(data), Length: uint32(len(data))}
		sound := appendRecord(make([]byte, 0, recordSpace(data)), &e, data)
		record := bytes.Clone(sound)
		copy(record[uint(at)%uint(len(record)):], corrupt)
		into := make([]byte, len(data)+1)
		ok := decodeRecord(into[:len(data)], record, e)
		if ok && !bytes.Equal(into[:len(data)], data) || !ok && bytes.Equal(record, sound) || into[len(data)] != 0 {
			t.Errorf("decoded %v: %q", ok, into)
		}
	})
}

func TestBufferHoldsTheLargestRecord(t *testing.T) {
	if need := recordSpace(make([]byte, MaxItem)); need > bufferSize {
		t.Errorf("%d bytes are needed", need)
	}
}
