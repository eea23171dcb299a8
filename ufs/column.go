package ufs

const columnChunk = 1 << 14

// Column holds one value for each of up to millions of inodes. It grows without copying, whereas a growing
// slice briefly needs twice its size. The zero Column is empty.
type Column[T any] struct{ chunks [][]T }

// Append adds a value at the end.
func (c *Column[T]) Append(value T) {
	if len(c.chunks) == 0 || len(c.chunks[len(c.chunks)-1]) == columnChunk {
		c.chunks = append(c.chunks, make([]T, 0, columnChunk))
	}
	last := &c.chunks[len(c.chunks)-1]
	*last = append(*last, value)
}

// At returns the i'th value.
func (c *Column[T]) At(i int) T { return c.chunks[i/columnChunk][i%columnChunk] }
