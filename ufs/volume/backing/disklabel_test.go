package backing

import (
	"encoding/binary"
	"testing"
)

func TestLabelPartition(t *testing.T) {
	label, order := make([]byte, 404), binary.NativeEndian
	order.PutUint32(label[40:], 4096)
	order.PutUint16(label[138:], 5)
	fifth := label[212:]
	order.PutUint32(fifth, 300)
	order.PutUint32(fifth[4:], 64)
	order.PutUint16(fifth[8:], 1)
	order.PutUint16(fifth[10:], 2)

	if offset, length, ok := labelPartition(label, 4, false); !ok || offset != 64*4096 || length != 300*4096 {
		t.Errorf("NetBSD: got %d, %d, %v", offset, length, ok)
	}
	if offset, length, ok := labelPartition(label, 4, true); !ok || offset != (1<<32+64)*4096 || length != (2<<32+300)*4096 {
		t.Errorf("OpenBSD: got %d, %d, %v", offset, length, ok)
	}
	if _, _, ok := labelPartition(label, 5, true); ok {
		t.Error("got a partition beyond the label's count")
	}
	if _, _, ok := labelPartition(label[:220], 4, true); ok {
		t.Error("got a partition beyond the label's end")
	}
}
