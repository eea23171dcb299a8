package ufs

import "testing"

func TestColumnAcrossChunks(t *testing.T) {
	var c Column[int]
	const count = 2*columnChunk + 1
	for i := range count {
		c.Append(-i)
	}
	for i := range count {
		if got := c.At(i); got != -i {
			t.Fatalf("value %d is %d", i, got)
		}
	}
}
