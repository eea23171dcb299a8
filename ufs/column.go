package ufs

const columnStep = 1 << 14

// Column holds a value for each of up to millions of inodes. It grows without
// copying, where a slice would for a moment take twice its size. The zero Column is empty.
type Column[T any] struct{ steps [][]T }

// Append adds a value at the end.
func (c *Column[T]) Append(value T) {
	if len(c.steps) == 0 || len(c.steps[len(c.steps)-1]) == columnStep {
		c.steps = append(c.steps, make([]T, 0, columnStep))
	}
	last := &c.steps[len(c.steps)-1]
	*last = append(*last, value)
}

// At returns the i'th value.
func (c *Column[T]) At(i int) T { return c.steps[i/columnStep][i%columnStep] }
