package restore

import (
	"iter"
	"runtime"
	"sync"

	"github.com/warmdump/warmdump/ufs/tape"
)

const (
	maxWorkers = 8
	// A batch is handed over at this many steps or buffers.
	batchSteps   = 64
	batchBuffers = 2
	// A run ends at the first change of directory once it has this many steps or
	// buffers, since creations in one directory wait for each other.
	runSteps   = 64
	runBuffers = 2
	// runBatches bounds a run's queue, and so the memory held.
	runBatches = 16
)

// step is a piece of a file's contents or, with none, the file's end.
type step struct {
	out    *output
	offset int64
	data   []byte
}

// batch is steps whose data is still in the reader's buffers.
type batch struct {
	steps   []step
	buffers []*tape.Buffer
}

// dispatcher deals out runs of whole files, each to be written by one worker in order.
type dispatcher struct {
	runs           chan chan batch
	run            chan batch
	batch          batch
	steps, buffers int // in this run
}

func (x *extractor) writeFiles(files iter.Seq[found]) (total Result) {
	results := make([]Result, min(max(runtime.GOMAXPROCS(0), 2), maxWorkers))
	d := dispatcher{runs: make(chan chan batch, len(results))}
	var workers sync.WaitGroup
	for i := range results {
		workers.Go(func() { results[i] = x.work(d.runs) })
	}
	var lastDir *directory
	for f := range files {
		if dir := f.links[0].dir; d.steps >= runSteps*runBatches || d.buffers >= runBuffers*runBatches/2 ||
			dir != lastDir && (d.steps >= runSteps || d.buffers >= runBuffers) {
			d.endRun()
		}
		lastDir = f.links[0].dir
		out := &output{File: f.File, links: f.links}
		for offset, data := range f.reader.Data() {
			d.hold(f.reader.Buffer())
			d.add(step{out, offset, data})
		}
		d.add(step{out: out})
	}
	d.endRun()
	close(d.runs)
	workers.Wait()
	for _, r := range results {
		total.Files += r.Files
		total.Bytes += r.Bytes
	}
	return total
}

func (d *dispatcher) hold(b *tape.Buffer) {
	held := d.batch.buffers
	if len(held) > 0 && held[len(held)-1] == b {
		return
	}
	if len(held) == batchBuffers {
		d.flush()
	}
	b.Hold()
	d.batch.buffers = append(d.batch.buffers, b)
	d.buffers++
}

func (d *dispatcher) add(s step) {
	if d.batch.steps == nil {
		d.batch.steps = make([]step, 0, batchSteps)
	}
	d.batch.steps = append(d.batch.steps, s)
	if d.steps++; len(d.batch.steps) == batchSteps {
		d.flush()
	}
}

func (d *dispatcher) flush() {
	if d.run == nil {
		d.run = make(chan batch, runBatches)
		d.runs <- d.run
	}
	d.run <- d.batch
	d.batch = batch{}
}

func (d *dispatcher) endRun() {
	d.flush()
	close(d.run)
	d.run, d.steps, d.buffers = nil, 0, 0
}

func (x *extractor) work(runs <-chan chan batch) (result Result) {
	for run := range runs {
		for b := range run {
			for _, s := range b.steps {
				if s.data != nil {
					x.write(s.out, s.offset, s.data)
					result.Bytes += int64(len(s.data))
				} else if x.finishFile(s.out) {
					result.Files++
				}
			}
			for _, buffer := range b.buffers {
				buffer.Release()
			}
		}
	}
	return result
}
