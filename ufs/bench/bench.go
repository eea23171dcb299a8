// Package bench measures what the cache does for one volume, by dumping it in each of five modes. It also has the
// helpers that the project's own benchmark uses to take its measurements in the same way.
//
// Every run is a separate process (see [Work]) with a scratch cache. The state that a mode names is checked twice: in
// the page cache before the run, and in the counters after it. If the state was not reached, the report says why.
package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
)

// Mode is the state of the caches before a run.
type Mode string

// In every mode, the source is out of the page cache.
const (
	Uncached      Mode = "uncached"       // There is no disk tier.
	Cold          Mode = "cold"           // Both tiers are empty.
	WarmDisk      Mode = "warm-disk"      // The disk tier is full and out of the page cache, as after a reboot.
	WarmPageCache Mode = "warm-pagecache" // The disk tier is full and in the host's page cache.
	WarmRAM       Mode = "warm-RAM"       // The run is the second dump in one process.
)

// Each mode leaves the cache that the next one needs.
var modes = []Mode{Uncached, Cold, WarmDisk, WarmPageCache, WarmRAM}

// Options says what to measure.
type Options struct {
	Source, Partition string
	// Cache names the real cache, beside which the scratch cache is made. Without a Dir, only Uncached is measured.
	Cache tier.Options
	Level int
	Base  time.Time
	Runs  int
	// Worker is the command line of a process that calls Work.
	Worker []string
	// Progress, if set, is called as each run starts. Runs count from 1.
	Progress func(mode Mode, run int)
}

// Report holds the results of Run.
type Report struct {
	Source       string `json:"source"`
	Level        int    `json:"level"`
	RAMBytes     int64  `json:"ram_bytes"`
	ScratchDir   string `json:"scratch_dir,omitempty"`
	DataBytes    int64  `json:"data_bytes"`
	ArchiveBytes int64  `json:"archive_bytes"`
	// SameArchive says that every run of every mode wrote the same bytes.
	SameArchive bool `json:"same_archive"`
	// Live says that the volume may be in use, and so may change between runs.
	Live  bool      `json:"live"`
	Modes []Figures `json:"modes"`
	// Notes are warnings that apply to all modes.
	Notes []string `json:"notes"`
}

// Figures summarises a mode's runs. The counters are those of the median run.
type Figures struct {
	Mode Mode `json:"mode"`
	// Unproved says why the runs were not in the mode's state; it is empty if they were.
	Unproved       string    `json:"unproved,omitempty"`
	Seconds        []float64 `json:"seconds"`
	Median         float64   `json:"median_seconds"`
	Fastest        float64   `json:"fastest_seconds"`
	Slowest        float64   `json:"slowest_seconds"`
	BytesPerSecond float64   `json:"bytes_per_second"`
	PeakBytes      int64     `json:"peak_memory_bytes"`
	Checksum       string    `json:"archive_xxh128"`
	tier.Stats
}

// bench is a measurement in progress.
type bench struct {
	Options
	request request
	volume  volumeInfo
	report  Report
	// cacheMessages come from the latest run that had any.
	cacheMessages []string
}

// Run measures every mode. The modes take turns, so that a drift in the machine's speed affects them all alike.
func Run(ctx context.Context, o Options) (*Report, error) {
	b := &bench{Options: o, request: request{Source: o.Source, Partition: o.Partition, RAM: o.Cache.RAM, Level: o.Level, Base: o.Base}}
	described, err := b.ask(ctx, b.request)
	if err != nil {
		return nil, err
	}
	b.volume, b.request.Date = described.Volume, described.Volume.Date
	b.report = Report{Source: b.volume.Name, Level: o.Level, RAMBytes: o.Cache.RAM, DataBytes: b.volume.DataBytes, Live: b.volume.Live, Notes: []string{}}
	for _, line := range described.VolumeMessages {
		b.note(line)
	}
	wanted := modes[:1]
	if o.Cache.Dir != "" {
		if err := b.makeScratch(); err != nil {
			return nil, fmt.Errorf("cannot make a scratch cache (--cache-dir says where): %w", err)
		}
		defer os.RemoveAll(b.report.ScratchDir)
		wanted = modes
	}

	runs := make([][]outcome, len(wanted))
	for run := range o.Runs {
		for i, mode := range wanted {
			if o.Progress != nil {
				o.Progress(mode, run+1)
			}
			result, err := b.runOnce(ctx, mode)
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], result)
		}
	}

	first := runs[0][0]
	b.report.ArchiveBytes = first.ArchiveBytes
	b.report.SameArchive = !slices.ContainsFunc(slices.Concat(runs...), func(r outcome) bool { return r.Checksum != first.Checksum })
	for i, mode := range wanted {
		b.report.Modes = append(b.report.Modes, summarise(mode, runs[i]))
	}
	return &b.report, nil
}

func (b *bench) runOnce(ctx context.Context, mode Mode) (result outcome, err error) {
	r := b.request
	if r.Mode = mode; mode != Uncached {
		r.CacheDir = b.cacheDir()
	}
	var misplaced error
	switch mode {
	case Cold:
		if err := os.RemoveAll(r.CacheDir); err != nil {
			return result, err
		}
	case WarmDisk, WarmPageCache:
		misplaced = pagecache.Ensure("the cache's files", r.CacheDir, mode == WarmPageCache, tolerance)
	}
	if b.volume.Image != "" { // Reads of a device always bypass the page cache.
		if err := pagecache.Ensure("the source", b.volume.Image, false, tolerance); err != nil {
			b.note(err.Error() + ", so reading it may cost less here than after a reboot")
		}
	}
	if result, err = b.ask(ctx, r); err != nil {
		return result, err
	}
	if len(result.CacheMessages) > 0 {
		b.cacheMessages = result.CacheMessages
	}
	if result.Damaged > 0 {
		b.note("the archive is not whole: read errors or damage hit " + english.Plural(result.Damaged, "file", ""))
	}
	if result.unproved = b.checkCounters(mode, result); result.unproved == "" && misplaced != nil {
		result.unproved = misplaced.Error()
	}
	return result, nil
}

func (b *bench) note(line string) {
	if !slices.Contains(b.report.Notes, line) {
		b.report.Notes = append(b.report.Notes, line)
	}
}

// ask sends a request to a new worker process.
func (b *bench) ask(ctx context.Context, r request) (result outcome, err error) {
	question, err := json.Marshal(r)
	if err != nil {
		return result, err
	}
	var answer bytes.Buffer
	cmd := exec.CommandContext(ctx, b.Worker[0], b.Worker[1:]...)
	cmd.Stdin, cmd.Stdout = bytes.NewReader(question), &answer
	peak, err := RunChild(ctx, cmd)
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), fmt.Errorf("a run failed: %w", err))
	}
	if err = json.Unmarshal(answer.Bytes(), &result); result.Error != "" {
		err = errors.New(result.Error)
	}
	result.PeakBytes = peak
	return result, err
}

func summarise(mode Mode, runs []outcome) Figures {
	f := Figures{Mode: mode}
	for _, r := range runs {
		f.Seconds, f.PeakBytes, f.Unproved = append(f.Seconds, r.Seconds), max(f.PeakBytes, r.PeakBytes), cmp.Or(f.Unproved, r.unproved)
	}
	f.Fastest, f.Median, f.Slowest = slices.Min(f.Seconds), Median(f.Seconds), slices.Max(f.Seconds)
	slices.SortFunc(runs, func(a, b outcome) int { return cmp.Compare(a.Seconds, b.Seconds) })
	middle := runs[(len(runs)-1)/2]
	f.Stats, f.Checksum, f.BytesPerSecond = middle.Stats, middle.Checksum, float64(middle.ArchiveBytes)/f.Median
	return f
}
