// Package media writes the volumes of an archive to files, devices, pipes, commands and remote hosts.
//
// Plain files appear under their names only at Publish, so a dump that fails leaves the previous archive as it was.
// Everything else is written in place. No call stays blocked once the context is cancelled.
package media

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/tape"
)

// minVolume is the size of the smallest useful volume: a volume header and one more record.
const minVolume = 2 * tape.RecordSize

// Options say where an archive goes. Either Names or Pipe is set.
type Options struct {
	Names      []string // Each volume is named by "-", a path, or [user@]host:path.
	Pipe       string   // Pipe is a shell command that is run for each volume.
	BlockKiB   int
	VolumeKiB  int64                      // VolumeKiB limits a volume before compression. Zero means no limit.
	Compress   string                     // Compress is "", "zstd" or "gzip".
	Source     os.FileInfo                // An output that overlaps the source is refused.
	SnapshotOf os.FileInfo                // SnapshotOf is the volume of a Source that is a snapshot. It is refused too.
	Ask        func(question string) bool // Ask puts a question to the operator. It is nil without a terminal.
	// MakeRoom, if set, is called when the disk under a plain file is full. It reports whether it has freed space, in
	// which case the write is retried.
	MakeRoom func() bool
	Log      func(line string)
}

// Output is a tape.Medium. Call Finish and then Publish for a complete archive, and Close in any case.
type Output struct {
	ctx     context.Context
	cancel  context.CancelFunc
	options Options
	targets []target
	limit   int64 // limit is the size of a volume in bytes. Zero means no limit.

	volume     int
	target     target
	sink       sink           // sink is nil between volumes.
	compressor io.WriteCloser // compressor writes to sink. It is nil without compression.
	written    int64          // written counts the volume's bytes, before compression.
	staged     []*stagedFile
	replaced   []*os.File // Publish has unlinked these older files, and Close frees them.
}

// Open checks all the names and starts the first volume.
func Open(ctx context.Context, options Options) (*Output, error) {
	if options.BlockKiB < 1 {
		return nil, fmt.Errorf("a block of %d KiB is too small", options.BlockKiB)
	}
	if options.Compress != "" && compressors[options.Compress] == nil {
		return nil, fmt.Errorf("unknown compression %q: use zstd or gzip", options.Compress)
	}
	targets, err := resolveTargets(&options)
	if err != nil {
		return nil, err
	}
	if options.Log == nil {
		options.Log = func(string) {}
	}
	o := &Output{options: options, targets: targets}
	// As in dump(8), sizes do not apply to standard output. Amanda relies on that.
	if options.VolumeKiB != 0 && targets[0].kind != kindStdout {
		o.limit = (options.VolumeKiB - options.VolumeKiB%int64(options.BlockKiB)) * tape.RecordSize
		if o.limit < minVolume {
			return nil, fmt.Errorf("a volume of %d KiB is too small for blocks of %d KiB", options.VolumeKiB, options.BlockKiB)
		}
	}
	cleared := map[string]bool{}
	for _, t := range targets {
		if dir := filepath.Dir(t.path); t.kind == kindFile && !cleared[dir] {
			clearAbandoned(dir, options.Log)
			cleared[dir] = true
		}
	}
	o.ctx, o.cancel = context.WithCancel(ctx)
	if err := o.startVolume(targets[0]); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Write implements tape.Medium.
func (o *Output) Write(blocks []byte) (int, error) {
	if o.sink == nil {
		return 0, o.target.wrap(fs.ErrClosed)
	}
	fitting := blocks
	if o.limit > 0 {
		fitting = blocks[:min(int64(len(blocks)), o.limit-o.written)]
	}
	w := o.sinkWriter()
	if o.compressor != nil {
		w = o.compressor
	}
	n, err := w.Write(fitting)
	o.written += int64(n)
	switch {
	case err == nil && n == len(blocks):
		return n, nil
	case err == nil:
		return n, tape.ErrVolumeFull
	case (errors.Is(err, syscall.ENOSPC) || errors.Is(err, errEndOfMedium)) && o.canContinue():
		o.options.Log("End of medium on " + display.Text(o.target.name))
		return n, tape.ErrVolumeFull
	}
	return n, o.target.wrap(err)
}

func (o *Output) sinkWriter() io.Writer {
	w := sinkWriter{ctx: o.ctx, sink: o.sink}
	if t := &o.target; t.kind == kindFile || t.kind == kindStdout && t.info.Mode().IsRegular() {
		w.makeRoom = o.options.MakeRoom
	}
	return w
}

// canContinue reports whether the archive can continue on another volume after the medium has filled up.
func (o *Output) canContinue() bool {
	// How much of a compressor's input reached the medium is unknown.
	if o.compressor != nil || o.written < minVolume {
		return false
	}
	return o.volume < len(o.targets) || o.target.removable && o.options.Ask != nil
}

// NextVolume implements tape.Medium.
func (o *Output) NextVolume() error {
	o.options.Log("Closing " + display.Text(o.target.name))
	if err := o.finishVolume(sink.finish); err != nil {
		return err
	}
	next := o.targets[min(o.volume, len(o.targets)-1)]
	if o.volume >= len(o.targets) && next.kind != kindCommand && (!next.removable || o.options.Ask == nil) {
		return next.wrap(fmt.Errorf("volume %d is full and there is no name for the next: list more names, or raise the size", o.volume))
	}
	if next.removable && (o.volume >= len(o.targets) || next.among(o.targets[:o.volume])) {
		if err := o.awaitChange(next); err != nil {
			return next.wrap(err)
		}
	}
	if err := o.startVolume(next); err != nil {
		return err
	}
	o.options.Log(fmt.Sprintf("Dumping volume %d on %s", o.volume, display.Text(next.name)))
	return nil
}

// awaitChange asks the operator to load the next medium, and waits for the answer.
func (o *Output) awaitChange(t target) error {
	if o.options.Ask == nil {
		return fmt.Errorf("volume %d would overwrite an earlier one, and there is no terminal to ask for a change", o.volume+1)
	}
	question := fmt.Sprintf("Is volume %d mounted on %s and ready to go?", o.volume+1, display.Text(t.name))
	ready, err := await(o.ctx, func() (bool, error) { return o.options.Ask(question), nil })
	if err == nil && !ready {
		return fmt.Errorf("volume %d was not mounted", o.volume+1)
	}
	return err
}

func (o *Output) startVolume(t target) error {
	o.volume++
	o.target, o.written = t, 0
	s, err := o.openSink(t)
	if err != nil {
		return t.wrap(err)
	}
	o.sink = s
	if o.options.Compress != "" {
		o.compressor, err = compressors[o.options.Compress](o.sinkWriter())
	}
	return t.wrap(err)
}

func (o *Output) openSink(t target) (sink, error) {
	block := o.options.BlockKiB * tape.RecordSize
	switch t.kind {
	case kindStdout:
		return openStdout(t, block)
	case kindFIFO:
		return openFIFO(o.ctx, t, block)
	case kindDevice:
		return openDevice(t, block)
	case kindRemote:
		return openRemote(o.ctx, t, block)
	case kindCommand:
		return startCommand(o.ctx, t.path, o.volume, block)
	}
	f, err := createHidden(t.path, partialFile)
	if err != nil {
		return nil, err
	}
	staged := &stagedFile{file: newFile(f), target: t, compressed: o.options.Compress != ""}
	o.staged = append(o.staged, staged)
	o.target.info, _ = f.Stat()
	return staged, nil
}

func (o *Output) finishVolume(finish func(sink) error) error {
	s := o.sink
	if s == nil {
		return o.target.wrap(fs.ErrClosed)
	}
	if c := o.compressor; c != nil {
		o.compressor = nil
		if err := c.Close(); err != nil {
			return o.target.wrap(err)
		}
	}
	if _, err := await(o.ctx, func() (struct{}, error) { return struct{}{}, finish(s) }); err != nil {
		return o.target.wrap(err)
	}
	o.sink = nil
	return nil
}

// Device returns the device number of the file system that holds the current volume, if that is a local plain file.
func (o *Output) Device() (uint64, bool) {
	info := o.target.info
	if info == nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return uint64(info.Sys().(*syscall.Stat_t).Dev), true //nolint:unconvert // Dev is narrower on some systems.
}

// Close releases the output. It kills a command that has not finished, and removes files that were not published.
func (o *Output) Close() {
	o.cancel()
	if o.compressor != nil {
		_ = o.compressor.Close() // This ends its goroutines. The cancelled context keeps it from writing.
	}
	if o.sink != nil {
		o.sink.abort()
	}
	for _, f := range o.staged {
		f.abort()
	}
	for _, f := range o.replaced {
		_ = f.Close()
	}
	o.compressor, o.sink, o.staged, o.replaced = nil, nil, nil, nil
}
