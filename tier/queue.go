package tier

import (
	"context"
	"sync"
)

// backlog is how many batches may wait in a queue.
const backlog = 256

// queue hands batches, in order, to a fixed number of goroutines. Each batch that
// it accepts is handled, even if the volume is closed in the meantime.
type queue struct {
	open    context.Context
	batches chan *batch
	// sending keeps the channel from being closed during a send.
	sending sync.RWMutex
	workers sync.WaitGroup
}

func newQueue(open context.Context, workers int, handle func(*batch)) *queue {
	q := &queue{open: open, batches: make(chan *batch, backlog)}
	for range workers {
		q.workers.Go(func() {
			for b := range q.batches {
				handle(b)
			}
		})
	}
	context.AfterFunc(open, func() {
		q.sending.Lock()
		defer q.sending.Unlock()
		close(q.batches)
	})
	return q
}

// send waits for room in the queue. Once the volume is closed it reports
// false, and the caller must finish the batch itself.
func (q *queue) send(b *batch) bool {
	q.sending.RLock()
	defer q.sending.RUnlock()
	if q.open.Err() != nil {
		return false
	}
	select {
	case q.batches <- b:
		return true
	case <-q.open.Done():
		return false
	}
}
