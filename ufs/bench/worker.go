package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
	"github.com/warmdump/warmdump/ufs/dump"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// These are dump's defaults.
const (
	blockKiB     = 10
	honourNoDump = 1
)

// job is what a worker is asked: with a Mode, for an outcome, and otherwise for a survey.
type job struct {
	Mode              Mode
	Source, Partition string
	Dir               string
	RAM, Budget       int64
	Level             int
	Date, Base        time.Time
}

type reply struct {
	Answer any
	Error  string
}

// survey is what the runs need to know of the volume.
type survey struct {
	Name string
	// Image is the source's path, unless it is a device.
	Image     string
	Live      bool
	Date      time.Time
	DataBytes int64
	// Messages has what is odd about the volume.
	Messages []string
}

// outcome is one run.
type outcome struct {
	tier.Stats
	Seconds      float64
	PeakBytes    int64
	ArchiveBytes int64
	Checksum     string
	Damaged      int
	// CacheMessages says why the cache was not used, or not believed.
	CacheMessages []string

	unproved string
}

type worker struct {
	job
	aboutCache, aboutVolume messages
}

// messages collects lines from any goroutine.
type messages struct {
	mu    sync.Mutex
	lines []string
}

func (m *messages) add(line string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lines = append(m.lines, line)
}

func (m *messages) all() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.lines)
}

// Work does one job for Run, which is at the other end of in and out.
func Work(ctx context.Context, in io.Reader, out io.Writer) error {
	var w worker
	if err := json.NewDecoder(in).Decode(&w.job); err != nil {
		return fmt.Errorf("reading the job: %w", err)
	}
	cache := tier.Open(tier.Options{RAM: w.RAM, Dir: w.Dir, Budget: w.Budget, Warn: w.aboutCache.add})
	defer cache.Close()
	var r reply
	var err error
	if w.Mode == "" {
		r.Answer, err = w.survey(ctx, cache)
	} else {
		r.Answer, err = w.measure(ctx, cache)
	}
	if err != nil {
		r.Error = err.Error()
	}
	return json.NewEncoder(out).Encode(r)
}

// withPlan opens the volume as the dump command does, and closes it after use.
func (w *worker) withPlan(ctx context.Context, cache *tier.Cache, use func(*locate.Target, *dump.Plan) error) error {
	target, err := locate.Open(ctx, locate.Request{Operand: w.Source, Partition: w.Partition, Log: w.aboutVolume.add})
	if err != nil {
		return err
	}
	defer target.Close()
	plan, err := dump.Prepare(ctx, target,
		volume.Options{Cache: cache, Kind: "bench", Keep: w.Mode == WarmRAM, Log: w.aboutCache.add},
		dump.Options{Level: w.Level, HonourNoDump: honourNoDump, Date: w.Date, Base: w.Base, BlockKiB: blockKiB, Log: w.aboutVolume.add})
	if err != nil {
		return err
	}
	defer plan.Close()
	return use(target, plan)
}

func (w *worker) survey(ctx context.Context, cache *tier.Cache) (s survey, err error) {
	err = w.withPlan(ctx, cache, func(target *locate.Target, plan *dump.Plan) (err error) {
		s = survey{Name: target.Name, Live: target.Writable || !target.Super.Clean, Date: plan.Date, Messages: w.aboutVolume.all()}
		if !target.Source.IsDevice() {
			s.Image = target.Device
		}
		s.DataBytes, err = plan.DataBytes(ctx)
		return err
	})
	return s, err
}

// measure times a dump from opening the source to committing the cache.
func (w *worker) measure(ctx context.Context, cache *tier.Cache) (o outcome, err error) {
	var image string
	sum := xxh3.New()
	write := func(target *locate.Target, plan *dump.Plan) error {
		if !target.Source.IsDevice() {
			image = target.Device
		}
		sum.Reset()
		result, err := plan.Write(ctx, tape.Stream(sum))
		o.ArchiveBytes, o.Damaged = result.Records*tape.RecordSize, result.Damaged
		return err
	}
	if w.Mode == WarmRAM {
		if err := w.withPlan(ctx, cache, write); err != nil {
			return o, err
		}
		if image != "" {
			_ = pagecache.Drop(image) // Run has tried it, and has noted a failure
		}
	}
	before, began := cache.Stats(), time.Now()
	if err := w.withPlan(ctx, cache, write); err != nil {
		return o, err
	}
	o.Seconds, o.Stats = time.Since(began).Seconds(), cache.Stats().Since(before)
	o.Checksum, o.CacheMessages = fmt.Sprintf("%x", sum.Sum128().Bytes()), w.aboutCache.all()

	var usage syscall.Rusage
	err = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	o.PeakBytes = int64(usage.Maxrss) << 10 //nolint:unconvert // it is narrower on some systems
	return o, err
}
