package tier

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"time"
)

// Result is a piece's outcome in a [Stream].
type Result struct {
	// Data is valid until the next result, and must not be written to.
	Data []byte
	// Err is either an [UnreadError], in which case Data holds all that could be
	// read, or the reason why the stream ends early.
	Err error
	// Cached says that the bytes did not come from the source.
	Cached bool
	// Arrived is a moment after the bytes were read.
	Arrived time.Time
}

// tagged is a batch together with the tags that the client attached to its pieces.
type tagged[T any] struct {
	*batch
	tags []T
}

// Stream yields the bytes of pieces in their order, each with the tag that came
// with it. A piece may be empty, to carry a tag alone.
//
// The stream takes pieces on another goroutine, and runs ahead of the caller's loop by
// up to ahead bytes or 2 MiB, whichever is more, as far as the RAM budget allows. If ctx
// ends or the volume is closed, the last result has the cause as its error, and a zero tag.
func Stream[T any](ctx context.Context, v *Volume, ahead int64, pieces iter.Seq2[Piece, T]) iter.Seq2[T, Result] {
	return func(yield func(T, Result) bool) {
		var none T
		w, err := newWindow(v.cache, ahead)
		if err != nil {
			yield(none, Result{Err: err})
			return
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(v.open, func() { cancel(fs.ErrClosed) })()

		s := &stream[T]{
			volume: v, window: w,
			planned: make(chan tagged[T], len(w.arena)/(pieceCost*batchPieces)+1), spareTags: make(chan []T, narrowWindow),
		}
		go s.plan(pieces)
		defer s.end(ctx)
		for {
			select {
			case b, more := <-s.planned:
				if !more || !s.deliver(ctx, b, yield) {
					return
				}
			case <-ctx.Done():
				yield(none, Result{Err: context.Cause(ctx)})
				return
			}
		}
	}
}

// stream connects the goroutine that plans batches to the caller's loop, which delivers them.
type stream[T any] struct {
	volume    *Volume
	window    *window
	planned   chan tagged[T]
	spareTags chan []T
}

// plan gathers pieces into batches, and starts each batch once the window has room for it.
func (s *stream[T]) plan(pieces iter.Seq2[Piece, T]) {
	defer close(s.planned)
	var b tagged[T]
	var maxCost int64
	launch := func() bool {
		if !s.window.admit(b.batch) {
			return false
		}
		s.volume.plan(b.batch)
		s.volume.startFetch(b.batch)
		s.planned <- b
		b = tagged[T]{}
		return true
	}
	for p, tag := range pieces {
		size := p.length()
		if b.batch != nil && !b.fits(size, maxCost) && !launch() {
			return
		}
		if b.batch == nil {
			b.batch, maxCost = s.window.emptyBatch()
			select {
			case b.tags = <-s.spareTags:
			default:
			}
		}
		b.add(&p, size)
		b.tags = append(b.tags, tag)
	}
	if b.batch != nil {
		launch()
	}
}

// deliver yields a batch's results and releases it. It reports whether the stream goes on.
func (s *stream[T]) deliver(ctx context.Context, b tagged[T], yield func(T, Result) bool) bool {
	select {
	case <-b.done:
	case <-ctx.Done():
	}
	if err := cmp.Or(context.Cause(ctx), context.Cause(s.volume.open)); err != nil {
		go s.discard(b)
		var none T
		yield(none, Result{Err: err})
		return false
	}
	defer s.volume.release(b.batch)
	for i := range b.loads {
		l := &b.loads[i]
		r := Result{Data: l.data, Err: l.err, Cached: !l.origin.missed() && l.size > 0, Arrived: b.arrivedAt}
		if l.leader != nil {
			r.Data, r.Err = l.wait(ctx)
		}
		if !yield(b.tags[i], r) {
			return false
		}
	}
	select {
	case s.spareTags <- b.tags[:0]:
	default:
	}
	return true
}

// discard releases a batch once it has arrived.
func (s *stream[T]) discard(b tagged[T]) {
	<-b.done
	s.volume.release(b.batch)
}

// end stops the planner and frees the window. That has to wait for the reads in
// flight, so it is left to finish in the background if ctx ends.
func (s *stream[T]) end(ctx context.Context) {
	s.window.abandoned.Store(true)
	s.window.signal()
	freed := make(chan struct{})
	go func() {
		defer close(freed)
		for b := range s.planned {
			go s.discard(b)
		}
		s.window.close()
	}()
	select {
	case <-freed:
	case <-ctx.Done():
	}
}
