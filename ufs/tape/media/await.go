package media

import (
	"context"
	"io"
)

// await gives up on call when ctx ends. Nothing else gets a dump out of a
// write to a stalled pipe or drive: deadlines need a non-blocking descriptor,
// and standard output's mode is shared with other processes.
func await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var value, zero T
	if ctx.Err() != nil {
		return zero, context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return value, err
		}
	case <-ctx.Done():
	}
	return zero, context.Cause(ctx)
}

// interruptible is a writer that fails as soon as ctx ends.
type interruptible struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptible) Write(p []byte) (int, error) {
	return await(i.ctx, func() (int, error) { return i.w.Write(p) })
}
