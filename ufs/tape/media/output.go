// Package media puts the volumes of an archive on files, devices, pipes,
// commands and remote hosts.
//
// Plain files appear under their names only at Publish, so a dump that fails
// leaves the previous archive as it was. Everything else is written in place.
// No call stays blocked once the context is cancelled.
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

// minVolume holds a volume header and one more record.
const minVolume = 2 * tape.RecordSize

// Options say where an archive goes. Either Names or Pipe is set.
type Options struct {
	Names     []string // of successive volumes: "-", a path, or [user@]host:path
	Pipe      string   // a shell command, run for each volume
	BlockKiB  int
	VolumeKiB int64                      // before compression; 0: until the medium ends
	Compress  string                     // "", "zstd" or "gzip"
	Source    os.FileInfo                // refused as an output, as is all that overlaps it
	Live      os.FileInfo                // what Source is a snapshot of, or nil; refused likewise
	Ask       func(question string) bool // nil: there is no terminal
	// MakeRoom, if set, is called when the disk under a plain file is full. It
	// reports whether it has freed space, so that the write is worth another try.
	MakeRoom func() bool
	Log      func(line string)
}

// sink is one open volume. abort may be called while another method is blocked.
type sink interface {
	io.Writer
	// finish returns once all that was written is safe.
	finish() error
	abort()
}

// Output is a tape.Medium. A whole archive ends with Finish and Publish, and any with Close.
type Output struct {
	ctx     context.Context
	cancel  context.CancelFunc
	options Options
	targets []target
	limit   int64 // bytes a volume; 0: none

	volume     int
	target     target
	sink       sink           // nil between volumes
	compressor io.WriteCloser // in front of sink, or nil
	taken      int64          // bytes on this volume
	staged     []*stagedFile
	replaced   []*os.File
}

// Open checks all the names and starts the first volume.
func Open(ctx context.Context, options Options) (*Output, error) {
	if options.BlockKiB < 1 {
		return nil, fmt.Errorf("a block of %d KiB is too small", options.BlockKiB)
	}
	if options.Compress != "" && compressors[options.Compress] == nil {
		return nil, fmt.Errorf("unknown compression %q: use zstd or gzip", options.Compress)
	}
	targets, err := findTargets(&options)
	if err != nil {
		return nil, err
	}
	if options.Log == nil {
		options.Log = func(string) {}
	}
	o := &Output{options: options, targets: targets}
	// As in dump(8), sizes do not apply to standard output: Amanda relies on it.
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
		fitting = blocks[:min(int64(len(blocks)), o.limit-o.taken)]
	}
	w := o.sinkWriter()
	if o.compressor != nil {
		w = o.compressor
	}
	n, err := w.Write(fitting)
	o.taken += int64(n)
	switch {
	case err == nil && n == len(blocks):
		return n, nil
	case err == nil:
		return n, tape.ErrVolumeFull
	case (errors.Is(err, syscall.ENOSPC) || errors.Is(err, errEndOfMedium)) && o.canGoOn():
		o.options.Log("End of medium on " + display.Text(o.target.name))
		return n, tape.ErrVolumeFull
	}
	return n, o.target.wrap(err)
}

func (o *Output) sinkWriter() io.Writer {
	t := &o.target
	if plain := t.kind == kindFile || t.kind == kindStdout && t.info.Mode().IsRegular(); plain && o.options.MakeRoom != nil {
		return interruptible{o.ctx, persistent{o.sink, o.options.MakeRoom}}
	}
	return interruptible{o.ctx, o.sink}
}

// persistent is a writer that goes on after a full disk, for as long as room can be made.
type persistent struct {
	w        io.Writer
	makeRoom func() bool
}

func (p persistent) Write(data []byte) (total int, _ error) {
	for {
		n, err := p.w.Write(data[total:])
		if total += n; !errors.Is(err, syscall.ENOSPC) || !p.makeRoom() {
			return total, err
		}
	}
}

// canGoOn reports whether a medium that has run out may be followed by another.
func (o *Output) canGoOn() bool {
	// How much of a compressor's input reached the medium is unknown.
	if o.compressor != nil || o.taken < minVolume {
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
	o.target, o.taken = t, 0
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
	f, err := stage(t, o.options.Compress == "")
	if err == nil {
		o.staged = append(o.staged, f)
		o.target.info, _ = f.Stat()
	}
	return f, err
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

// Device returns the number of the file system that the present volume is being
// written to, if that is a plain file here.
func (o *Output) Device() (uint64, bool) {
	info := o.target.info
	if info == nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return uint64(info.Sys().(*syscall.Stat_t).Dev), true //nolint:unconvert // it is narrower on some systems
}

// Close ends the output. Unless the archive has been finished and published, that
// stops commands and removes the files that have no name yet.
func (o *Output) Close() {
	o.cancel()
	if o.compressor != nil {
		_ = o.compressor.Close() // ends its goroutines; nothing more reaches the sink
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
