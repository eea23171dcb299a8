package tier

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// These tests run on a simulated clock, which also fails them if a goroutine is left behind.

// slowDisk returns a disk without a cache directory, whose every read takes 10 ms.
func slowDisk(t *testing.T, size int) *disk {
	d := &disk{t: t, fakeSource: newFakeSource(size, 1)}
	d.delay = 10 * time.Millisecond
	return d
}

// shuffled returns count pieces that lie stride bytes apart, in random order.
func shuffled(count int, length, stride int64, template Piece) (pieces []Piece) {
	for _, n := range rand.New(rand.NewPCG(3, 4)).Perm(count) {
		template.Object, template.Extents = uint64(n), []Extent{{Offset: int64(n) * stride, Length: length}}
		pieces = append(pieces, template)
	}
	return pieces
}

func TestAWindowIsReadInRisingSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := slowDisk(t, 64<<20)
		d.hints.Depth = 1
		d.stream(d.open(64<<20), shuffled(1000, 4096, 64<<10, Piece{Once: true}))
		// The first read begins before the other batches are planned, so it may leave a second sweep.
		sweeps := 1
		for i := 1; i < len(d.reads); i++ {
			if d.reads[i].Offset < d.reads[i-1].Offset {
				sweeps++
			}
		}
		if len(d.reads) != 1000 || sweeps > 2 {
			t.Errorf("%d reads in %d sweeps, want 1000 in at most 2", len(d.reads), sweeps)
		}
	})
}

func TestGetGoesBeforeTheSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := slowDisk(t, 64<<20)
		v := d.open(64 << 20)
		v.Prefetch(shuffled(1000, 4096, 64<<10, Piece{}))
		synctest.Wait()
		began := time.Now()
		if _, err := v.Get(t.Context(), Piece{Version: 1, Extents: []Extent{{Offset: 63 << 20, Length: 100}}}); err != nil || time.Since(began) > 2*d.delay {
			t.Errorf("Get took %v, with error %v", time.Since(began), err)
		}
	})
}

func TestReadsFollowTheHints(t *testing.T) {
	for name, c := range map[string]struct {
		latency            time.Duration
		stride             int64
		leastReads, atMost int
	}{
		"a disk's small gaps are read too":     {0, 8192, 4, 5},
		"a disk's large gaps are skipped":      {0, 64 << 10, 256, 256},
		"a remote source has few, large reads": {30 * time.Millisecond, 64 << 10, 1, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := slowDisk(t, 17<<20)
				d.hints.Latency, d.hints.Depth, d.hints.Skew = c.latency, 3, 512
				d.stream(d.open(128<<20), shuffled(batchPieces, 4096, c.stride, Piece{Once: true}))
				if n := len(d.reads); n < c.leastReads || n > c.atMost || d.mostInFlight != 3 {
					t.Errorf("%d reads, %d at a time; want %d to %d, 3 at a time", n, d.mostInFlight, c.leastReads, c.atMost)
				}
				if slices.ContainsFunc(d.reads, func(e Extent) bool { return e.Offset != 0 && (e.Offset+512)%4096+e.Length%4096 != 0 }) {
					t.Errorf("some reads are not aligned: %v", d.reads)
				}
			})
		})
	}
}

func TestClosingEndsEveryReader(t *testing.T) {
	for name, delay := range map[string]time.Duration{"a slow source": 10 * time.Millisecond, "a stalled source": forever} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := slowDisk(t, 64<<20)
				d.delay = delay
				v, pieces := d.open(16<<20), shuffled(1000, 60<<10, 64<<10, Piece{Once: true})
				readAll := func() {
					var last Result
					for i, r := range Stream(t.Context(), v, math.MaxInt64, numbered(pieces)) {
						if last = r; r.Err == nil && !slices.Equal(r.Data, d.want(pieces[i])) {
							t.Errorf("piece %d is not the source's", i)
						}
					}
					_, err := v.Get(t.Context(), Piece{Version: 2, Extents: pieces[0].Extents})
					if !errors.Is(last.Err, fs.ErrClosed) || !errors.Is(err, fs.ErrClosed) {
						t.Errorf("a stream ended with %v, and Get with %v", last.Err, err)
					}
				}
				var readers sync.WaitGroup
				v.Prefetch(shuffled(100, 60<<10, 64<<10, Piece{Version: 1}))
				readers.Go(readAll)
				readers.Go(readAll)
				readers.Go(func() { _, _ = v.Get(t.Context(), Piece{Version: 3, Extents: pieces[0].Extents}) })
				time.Sleep(500 * time.Millisecond)
				began := time.Now()
				v.Close()
				readers.Wait()
				readAll()
				if took := time.Since(began); took > maxLull {
					t.Errorf("the readers took %v to end", took)
				}
				time.Sleep(maxLull)
				synctest.Wait()
				d.wantAllRAMBack(v)
			})
		})
	}
}

func TestClosingWaitsOnlyForASourceThatAnswers(t *testing.T) {
	for delay, finishes := range map[time.Duration]bool{sourcePatience / 2: true, forever: false} {
		synctest.Test(t, func(t *testing.T) {
			d := slowDisk(t, 512)
			d.delay = delay
			v := d.open(MinRAM)
			v.Close()
			if finishes != v.runUnlessStalled(func() {
				for range 10 {
					_ = v.ReadSource(t.Context(), make([]byte, 512), 0)
				}
			}) {
				t.Errorf("with reads of %v, want finishing to be %t", delay, finishes)
			}
		})
	}
}

func TestCancellingLeavesAStalledSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := slowDisk(t, 8<<20)
		d.stall()
		v, pieces := d.open(MinRAM), shuffled(100, 4096, 64<<10, Piece{Once: true})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var errs []error
		for _, r := range Stream(ctx, v, math.MaxInt64, numbered(pieces)) {
			errs = append(errs, r.Err)
		}
		if _, err := v.Get(ctx, pieces[0]); len(errs) != 1 || !errors.Is(errs[0], context.DeadlineExceeded) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the stream gave %v, and Get %v", errs, err)
		}
	})
}

func TestConcurrentStreamsShareTheBudget(t *testing.T) {
	const ram, count, length = 32 << 20, 500, 64 << 10
	for name, c := range map[string]struct {
		once  bool
		apart time.Duration
	}{"together": {true, 0}, "one after another": {true, 50 * time.Millisecond}, "through the RAM tier": {false, 0}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := slowDisk(t, 128<<20)
				v := d.open(ram)
				// Memory is measured twice: by the cache's own account, and as the bytes that were read and not yet delivered.
				var delivered, mostHeld, mostReserved int64
				d.onRead = func() {
					mostHeld = max(mostHeld, totalLength(d.reads)-delivered)
					mostReserved = max(mostReserved, ram-v.cache.ram.Unreserved())
				}
				var streams sync.WaitGroup
				for n := range uint64(4) {
					pieces := shuffled(count, length, 256<<10, Piece{Version: n, Once: c.once})
					for _, p := range pieces {
						p.Extents[0].Offset += int64(n) * 64 << 10
					}
					streams.Go(func() {
						for _, r := range Stream(t.Context(), v, math.MaxInt64, numbered(pieces)) {
							time.Sleep(50 * time.Millisecond)
							d.mu.Lock()
							delivered += int64(len(r.Data))
							d.mu.Unlock()
						}
					})
					time.Sleep(c.apart)
				}
				streams.Wait()
				if delivered != 4*count*length || mostHeld > ram || mostReserved > ram || mostHeld < ram/2 {
					t.Errorf("%d bytes were delivered; at most %d KiB were held and %d KiB reserved, of %d", delivered, mostHeld>>10, mostReserved>>10, ram>>10)
				}
				v.Close()
				d.wantAllRAMBack(v)
			})
		})
	}
}
