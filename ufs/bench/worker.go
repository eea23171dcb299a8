package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
)

// request asks a worker to time one run or, if Mode is empty, to describe the volume.
type request struct {
	Mode              Mode
	Source, Partition string
	Level             int
	Date, Base        time.Time
	CacheDir          string
	RAM, Budget       int64
}

// volumeInfo is what the runs need to know about the volume.
type volumeInfo struct {
	Name      string
	Image     string // Image is the source's path, or empty for a device.
	Live      bool
	Date      time.Time
	DataBytes int64
}

// outcome is a worker's answer.
type outcome struct {
	Error  string
	Volume volumeInfo
	tier.Stats
	Seconds      float64
	ArchiveBytes int64
	Checksum     string
	Damaged      int
	// VolumeMessages are warnings about the volume. CacheMessages say why the cache was not used or not believed.
	VolumeMessages, CacheMessages []string

	// The parent process fills in the rest.
	PeakBytes int64
	unproved  string
}

// Work answers one request from Run, which is at the other end of in and out.
func Work(ctx context.Context, in io.Reader, out io.Writer) error {
	var (
		r      request
		result outcome
		mu     sync.Mutex // mu guards the result's messages.
	)
	if err := json.NewDecoder(in).Decode(&r); err != nil {
		return fmt.Errorf("reading the job: %w", err)
	}
	collect := func(lines *[]string) func(string) {
		return func(line string) {
			mu.Lock()
			defer mu.Unlock()
			*lines = append(*lines, line)
		}
	}
	cache := tier.Open(tier.Options{RAM: r.RAM, Dir: r.CacheDir, Budget: r.Budget, Warn: collect(&result.CacheMessages)})
	defer cache.Close()

	o := job.Defaults()
	o.Source.Operand, o.Source.Partition, o.Level, o.Date, o.Since = r.Source, r.Partition, r.Level, r.Date, r.Base
	o.Volume = volume.Options{Cache: cache, Kind: "bench", Keep: r.Mode == WarmRAM, Log: collect(&result.CacheMessages)}
	o.Estimate, o.Log = r.Mode == "", collect(&result.VolumeMessages)
	if err := result.measure(ctx, r.Mode, o); err != nil {
		result.Error = err.Error()
	}
	mu.Lock()
	defer mu.Unlock()
	return json.NewEncoder(out).Encode(&result)
}

// measure times a dump from opening the source to committing the cache.
func (r *outcome) measure(ctx context.Context, mode Mode, o job.Options) error {
	if mode == WarmRAM {
		if err := r.dump(ctx, o); err != nil {
			return err
		}
		if r.Volume.Image != "" {
			_ = pagecache.Drop(r.Volume.Image) // Run has tried the same, and has noted any failure.
		}
	}
	before, began := o.Volume.Cache.Stats(), time.Now()
	err := r.dump(ctx, o)
	r.Seconds, r.Stats = time.Since(began).Seconds(), o.Volume.Cache.Stats().Since(before)
	return err
}

// dump runs the dump command's job, with a checksum in place of the output.
func (r *outcome) dump(ctx context.Context, o job.Options) (err error) {
	j := job.New(o)
	defer j.Close()
	if err := j.Prepare(ctx); err != nil {
		return err
	}
	r.Volume = volumeInfo{Name: j.Target.Name, Live: j.Target.Writable || !j.Target.Super.Clean, Date: j.Plan.Date}
	if !j.Target.Source.IsDevice() {
		r.Volume.Image = j.Target.Device
	}
	if o.Estimate {
		r.Volume.DataBytes, err = j.Plan.DataBytes(ctx)
		return err
	}
	sum := xxh3.New()
	err = j.Stream(ctx, tape.SingleVolume(sum))
	r.ArchiveBytes, r.Damaged, r.Checksum = j.Report.Bytes, j.Report.DamagedFiles, fmt.Sprintf("%x", sum.Sum128().Bytes())
	return err
}
