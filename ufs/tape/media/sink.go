package media

import (
	"context"
	"errors"
	"io"
	"syscall"
)

// await runs call in a goroutine, and stops waiting for it when ctx ends. There is no other way to leave a write to a
// stalled pipe or drive: deadlines need a non-blocking descriptor, and other processes share the mode of standard
// output.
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

// sink is one open volume. abort may be called while another method is blocked.
type sink interface {
	io.Writer
	// finish returns once the volume is on stable storage, or its reader has received it.
	finish() error
	abort()
}

// sinkWriter writes to a sink, and fails as soon as ctx ends.
type sinkWriter struct {
	ctx      context.Context
	sink     sink
	makeRoom func() bool // If makeRoom is set, a write to a full disk is retried for as long as it returns true.
}

func (w sinkWriter) Write(p []byte) (int, error) {
	return await(w.ctx, func() (total int, _ error) {
		for {
			n, err := w.sink.Write(p[total:])
			if total += n; !errors.Is(err, syscall.ENOSPC) || w.makeRoom == nil || !w.makeRoom() {
				return total, err
			}
		}
	})
}
