// Package bench measures what the cache does for one volume, by dumping it in
// each of five modes.
//
// Every run is a process of its own (see [Work]), with a scratch cache. The state
// that a mode names is proved, before the run from the page cache and after it
// from the counters; a mode that could not be had says why.
package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
)

// Mode is the state of the caches before a run.
type Mode string

// The modes. In each, the source is out of the page cache.
const (
	Uncached      Mode = "uncached"       // no disk tier
	Cold          Mode = "cold"           // both tiers empty
	WarmDisk      Mode = "warm-disk"      // as after a reboot
	WarmPageCache Mode = "warm-pagecache" // the cache's files in the host's page cache
	WarmRAM       Mode = "warm-RAM"       // a second dump in one process
)

// Each mode leaves the cache that the next one needs.
var modes = []Mode{Uncached, Cold, WarmDisk, WarmPageCache, WarmRAM}

// Options says what to measure.
type Options struct {
	Source, Partition string
	// Cache names the real cache, beside which the scratch cache is made.
	// Without a Dir, only Uncached is measured.
	Cache tier.Options
	Level int
	Base  time.Time
	Runs  int
	// Worker is the command line of a process that calls Work.
	Worker []string
	// Progress, if set, is told of each run as it starts. Runs count from 1.
	Progress func(mode Mode, run int)
}

// Report is the outcome.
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
	// Notes has what qualifies all modes.
	Notes []string `json:"notes"`
}

// Figures sums up a mode's runs. The counters are those of the median run.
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

// bench is a measurement under way.
type bench struct {
	Options
	job    job
	volume survey
	report Report
	// cacheMessages are what the cache and the freshness rules last had to say.
	cacheMessages []string
}

// Run measures. The modes take turns, so that a drift of the machine hits all alike.
func Run(ctx context.Context, o Options) (*Report, error) {
	b := &bench{Options: o, job: job{Source: o.Source, Partition: o.Partition, RAM: o.Cache.RAM, Level: o.Level, Base: o.Base}}
	if err := b.ask(ctx, b.job, &b.volume); err != nil {
		return nil, err
	}
	b.job.Date = b.volume.Date
	b.report = Report{Source: b.volume.Name, Level: o.Level, RAMBytes: o.Cache.RAM, DataBytes: b.volume.DataBytes, Live: b.volume.Live, Notes: []string{}}
	for _, line := range b.volume.Messages {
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
	j := b.job
	j.Mode = mode
	if mode != Uncached {
		j.Dir = b.cacheDir()
	}
	var misplaced string
	switch mode {
	case Cold:
		err = os.RemoveAll(j.Dir)
	case WarmDisk:
		misplaced = place("the cache's files", j.Dir, false)
	case WarmPageCache:
		misplaced = place("the cache's files", j.Dir, true)
	}
	if err != nil {
		return result, err
	}
	if b.volume.Image != "" { // a device is always read around the page cache
		if why := place("the source", b.volume.Image, false); why != "" {
			b.note(why + ", so reading it may cost less here than after a reboot")
		}
	}
	if err := b.ask(ctx, j, &result); err != nil {
		return result, err
	}
	if len(result.CacheMessages) > 0 {
		b.cacheMessages = result.CacheMessages
	}
	if result.Damaged > 0 {
		b.note("the archive is not whole: read errors or damage hit " + english.Plural(result.Damaged, "file", ""))
	}
	if result.unproved = b.judge(mode, result); result.unproved == "" {
		result.unproved = misplaced
	}
	return result, nil
}

func (b *bench) note(line string) {
	if !slices.Contains(b.report.Notes, line) {
		b.report.Notes = append(b.report.Notes, line)
	}
}

// ask has a new process do a job.
func (b *bench) ask(ctx context.Context, j job, answer any) error {
	question, err := json.Marshal(j)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, b.Worker[0], b.Worker[1:]...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(question), &complaint
	text, err := cmd.Output()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("a run failed: %w %s", err, strings.TrimSpace(complaint.String()))
	}
	r := reply{Answer: answer}
	if err := json.Unmarshal(text, &r); err != nil || r.Error == "" {
		return err
	}
	return errors.New(r.Error)
}

// place moves files into or out of the page cache, and says what went wrong.
func place(what, path string, in bool) string {
	move := pagecache.Drop
	if in {
		move = pagecache.Load
	}
	err := move(path)
	var share float64
	if err == nil {
		share, err = pagecache.Resident(path)
	}
	switch {
	case err != nil:
		return fmt.Sprintf("the state of %s is unknown: %v", what, err)
	case in && share < 1-tolerance:
		return fmt.Sprintf("the page cache takes only %s of %s", percent(share), what)
	case !in && share > tolerance:
		return fmt.Sprintf("%s cannot be dropped from the page cache, as on tmpfs", what)
	}
	return ""
}

func summarise(mode Mode, runs []outcome) Figures {
	f := Figures{Mode: mode}
	for _, r := range runs {
		f.Seconds, f.PeakBytes = append(f.Seconds, r.Seconds), max(f.PeakBytes, r.PeakBytes)
		if f.Unproved == "" {
			f.Unproved = r.unproved
		}
	}
	sorted := slices.Sorted(slices.Values(f.Seconds))
	lower, upper := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	f.Fastest, f.Median, f.Slowest = sorted[0], (lower+upper)/2, sorted[len(sorted)-1]
	middle := runs[slices.Index(f.Seconds, lower)]
	f.Stats, f.Checksum, f.BytesPerSecond = middle.Stats, middle.Checksum, float64(middle.ArchiveBytes)/f.Median
	return f
}
