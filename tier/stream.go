package tier

import (
	"context"
	"iter"
	"time"
)

// Result is a piece's outcome in a [Stream].
type Result struct {
	// Data is valid until the next result, and must not be written to.
	Data []byte
	// Err is an [UnreadError], beside which Data is as complete as it could be
	// made, or the reason why the stream ends early.
	Err error
	// Cached says that the bytes did not come from the source.
	Cached bool
	// Arrived is a moment after the bytes were read.
	Arrived time.Time
}

// tagged is a batch with what the client attached to its pieces.
type tagged[T any] struct {
	*batch
	tags []T
}

// Stream yields the bytes of pieces in their order, each with the tag that came
// with it. A piece may be empty, to carry a tag alone.
//
// It runs ahead of the loop by so many bytes, or as far as RAM allows, taking
// pieces on another goroutine, and reads them from the source sorted and merged.
// When ctx ends, the last result has its error and a zero tag.
func Stream[T any](ctx context.Context, v *Volume, ahead int64, pieces iter.Seq2[Piece, T]) iter.Seq2[T, Result] {
	return func(yield func(T, Result) bool) {
		var none T
		w, err := newWindow(v.cache, ahead)
		if err != nil {
			yield(none, Result{Err: err})
			return
		}
		planned := make(chan tagged[T], len(w.arena)/(pieceCost*batchPieces)+1)
		spareTags := make(chan []T, narrowWindow)
		stop := make(chan struct{})
		go func() {
			defer close(planned)
			planStream(v, w, pieces, planned, spareTags, stop)
		}()
		defer func() {
			close(stop)
			w.abandoned.Store(true)
			drain := func() {
				for b := range planned {
					w.discard(b.batch)
				}
				w.close()
			}
			if ctx.Err() != nil {
				go drain() // the source may hang
			} else {
				drain()
			}
		}()
		for b := range planned {
			if !deliver(ctx, b, yield) {
				w.discard(b.batch)
				return
			}
			w.release(b.batch)
			select {
			case spareTags <- b.tags[:0]:
			default:
			}
		}
	}
}

func planStream[T any](v *Volume, w *window, pieces iter.Seq2[Piece, T], planned chan<- tagged[T], spareTags <-chan []T, stop <-chan struct{}) {
	var b tagged[T]
	launch := func() bool {
		if !w.admit(b.batch, stop) {
			return false
		}
		v.plan(b.batch)
		v.send(v.toFetch, b.batch)
		planned <- b
		b = tagged[T]{}
		return true
	}
	for p, tag := range pieces {
		size := p.length()
		if b.batch != nil && !b.fits(size) && !launch() {
			return
		}
		if b.batch == nil {
			b.batch = w.emptyBatch()
			select {
			case b.tags = <-spareTags:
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

// deliver yields a batch's results, and reports whether the stream goes on.
func deliver[T any](ctx context.Context, b tagged[T], yield func(T, Result) bool) bool {
	select {
	case <-b.done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		var none T
		yield(none, Result{Err: context.Cause(ctx)})
		return false
	}
	for i := range b.loads {
		l := &b.loads[i]
		r := Result{Data: l.data, Err: l.err, Cached: !l.origin.missed() && l.size > 0, Arrived: b.settled}
		if l.leader != nil {
			r.Data, r.Err = l.wait(ctx)
		}
		if !yield(b.tags[i], r) {
			return false
		}
	}
	return true
}
