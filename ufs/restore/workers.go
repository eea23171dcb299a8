package restore

import (
	"iter"
	"runtime"
	"sync"

	"github.com/warmdump/warmdump/ufs/tape"
)

// One goroutine reads the archives, and several workers write the files. The reader cuts the files into steps, and
// sends the steps in batches. A run is a series of batches that holds whole files, and one worker writes it in order.
const (
	maxWorkers = 8
	// A batch is sent when it has this many steps or buffers.
	batchSteps, batchBuffers = 64, 2
	// A run ends at the first change of directory after it has this many steps or buffers. Files of one directory are
	// kept together, because the host creates them one at a time anyway.
	runSteps, runBuffers = 64, 2
	// runBatches bounds the batches that wait in a run, and so the memory that they hold.
	runBatches = 16
)

// step is a part of a file's contents or, if data is nil, the file's end.
type step struct {
	out    *outputFile
	offset int64
	data   []byte
}

// batch holds steps, and the reader's buffers in which their data lies.
type batch struct {
	steps   []step
	buffers []*tape.Buffer
}

// dispatcher collects steps into batches and runs.
type dispatcher struct {
	runs                     chan chan batch
	run                      chan batch
	batch                    batch
	stepsInRun, buffersInRun int
}

func (x *extractor) writeFiles(files iter.Seq[finalFile]) (total Result) {
	results := make([]Result, min(max(runtime.GOMAXPROCS(0), 2), maxWorkers))
	d := dispatcher{runs: make(chan chan batch, len(results))}
	var workers sync.WaitGroup
	for i := range results {
		workers.Go(func() { results[i] = x.work(d.runs) })
	}
	var lastDir *directory
	for f := range files {
		// A run that could fill its queue ends even within a directory, so that the other workers get work.
		tooLong := d.stepsInRun >= runSteps*runBatches || d.buffersInRun >= runBuffers*runBatches/2
		if tooLong || f.links[0].dir != lastDir && (d.stepsInRun >= runSteps || d.buffersInRun >= runBuffers) {
			d.endRun()
		}
		lastDir = f.links[0].dir
		out := &outputFile{File: f.File, links: f.links}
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

// hold keeps a buffer valid until a worker has written the current batch.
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
	d.buffersInRun++
}

func (d *dispatcher) add(s step) {
	if d.batch.steps == nil {
		d.batch.steps = make([]step, 0, batchSteps)
	}
	d.batch.steps = append(d.batch.steps, s)
	if d.stepsInRun++; len(d.batch.steps) == batchSteps {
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
	d.run, d.stepsInRun, d.buffersInRun = nil, 0, 0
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
