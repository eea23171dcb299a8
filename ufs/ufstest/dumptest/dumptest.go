// Package dumptest makes nightly dumps in the test's own process, and compares each
// with the same dump made without a cache.
//
// Importing it makes the disk tier ignore how full the host's file system is.
package dumptest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/dump"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

func init() {
	diskcache.FileSystemSpace = func(int) (total, free int64, err error) { return 1 << 50, 1 << 49, nil }
}

// Host simulates a machine that dumps one volume under one name. Its exported fields may be set between dumps.
type Host struct {
	Cache        tier.Options
	Refresh      bool
	HonourNoDump int
	// Located may change the open volume, to make it a mounted one or a snapshot.
	Located func(*locate.Target)
	// Prepared runs between passes II and III, before any file is read.
	Prepared func()
	// Writing runs before each write of the archive, with the bytes written so far.
	Writing func(written int64)
	// Limit, if set, is the number of bytes after which writing the archive fails.
	Limit int64
	// Clock, if set, is the time that the host's clock shows.
	Clock time.Time

	t       testing.TB
	scratch string
	runs    int
	// recorded stands in for dumpdates. It is indexed by level.
	recorded [10]*Run
}

// NewHost returns a host with an empty cache directory and no dumps.
func NewHost(t testing.TB) *Host {
	scratch := t.TempDir()
	return &Host{t: t, scratch: scratch, HonourNoDump: 1, Cache: tier.Options{RAM: 16 << 20, Dir: filepath.Join(scratch, "cache")}}
}

// Run is one dump.
type Run struct {
	dump.Result
	tier.Stats
	Date, Base time.Time
	Origin     tape.Origin
	Estimate   int64
	// Archive and Census are paths. They last until a dump of this level or a lower one is recorded.
	Archive, Census string
	Log             string
	Err             error

	t   testing.TB
	sum uint64
}

// Dump acts as dump -u. The test fails unless the dump succeeds and gives the same bytes as one without a cache.
func (h *Host) Dump(source string, level int) *Run {
	h.t.Helper()
	now := cmp.Or(h.Clock, time.Now())
	want := h.run(source, level, tier.Options{RAM: 8 << 20}, io.Discard, now)
	got := h.try(source, level, now)
	if err := cmp.Or(want.Err, got.Err); err != nil {
		h.t.Fatalf("level %d: %v\n%s", level, err, got.Log)
	}
	if got.sum != want.sum || got.Result != want.Result {
		h.t.Fatalf("level %d: the cache changed the archive: %+v, not %+v\n%s", level, got.Result, want.Result, got.Log)
	}
	h.Record(got, level)
	return got
}

// Try makes one dump through the cache, as a new process would, and records nothing.
func (h *Host) Try(source string, level int) *Run {
	h.t.Helper()
	return h.try(source, level, cmp.Or(h.Clock, time.Now()))
}

func (h *Host) try(source string, level int, now time.Time) *Run {
	h.t.Helper()
	h.runs++
	archive, err := os.Create(filepath.Join(h.scratch, fmt.Sprint(h.runs, ".dump")))
	testenv.Must(h.t, err)
	r := h.run(source, level, h.Cache, archive, now)
	r.Archive = archive.Name()
	testenv.Must(h.t, archive.Close())
	return r
}

// Record makes a run the base of higher levels.
func (h *Host) Record(r *Run, level int) {
	for _, old := range h.recorded[level:] {
		if old != nil {
			testenv.Must(h.t, os.Remove(old.Archive))
		}
	}
	clear(h.recorded[level:])
	h.recorded[level] = r
}

func (h *Host) run(source string, level int, options tier.Options, out io.Writer, now time.Time) *Run {
	r := &Run{t: h.t, Census: filepath.Join(h.scratch, fmt.Sprint(h.runs+1, ".census"))}
	if out != io.Discard {
		r.Census += ".kept"
	}
	var mu sync.Mutex
	var log strings.Builder
	options.Warn = func(line string) {
		mu.Lock()
		defer mu.Unlock()
		log.WriteString(line + "\n")
	}
	o := dump.Options{Level: level, HonourNoDump: h.HonourNoDump, BlockKiB: 10, Host: "host", Log: options.Warn, Now: now}
	for _, base := range h.recorded[:level] {
		if base != nil {
			o.Base, o.BaseOrigin, o.Census = base.Date, base.Origin, base.Census
			if _, err := os.Stat(base.Census); err != nil {
				o.BaseOrigin = tape.Origin{} // A real dump takes the origin from the census's file name.
			}
		}
	}
	cache, sum := tier.Open(options), xxh3.New()
	r.Err = h.dump(r, source, cache, o, &output{Writer: io.MultiWriter(out, sum), host: h})
	cache.Close()
	r.Stats, r.sum, r.Log = cache.Stats(), sum.Sum64(), log.String()
	return r
}

func (h *Host) dump(r *Run, source string, cache *tier.Cache, o dump.Options, out io.Writer) error {
	ctx := h.t.Context()
	target, err := locate.Open(ctx, locate.Request{Operand: source, Name: "volume"})
	if err != nil {
		return err
	}
	defer target.Close()
	if h.Located != nil {
		h.Located(target)
	}
	o.Lazy = h.Prepared != nil
	plan, err := dump.Prepare(ctx, target, volume.Options{Cache: cache, Kind: "dump", Refresh: h.Refresh, Log: o.Log}, o)
	if err != nil {
		return err
	}
	defer plan.Close()
	if h.Prepared != nil {
		h.Prepared()
	}
	r.Date, r.Base, r.Origin, r.Estimate = plan.Date, plan.Base, plan.Lineage.Origin, plan.Records
	if r.Result, err = plan.Write(ctx, tape.SingleVolume(out)); err != nil {
		return err
	}
	var census bytes.Buffer
	return cmp.Or(plan.WriteCensus(&census), os.WriteFile(r.Census, census.Bytes(), 0o600))
}

// output applies a host's Writing and Limit.
type output struct {
	io.Writer
	host    *Host
	written int64
}

func (o *output) Write(p []byte) (int, error) {
	if o.host.Writing != nil {
		o.host.Writing(o.written)
	}
	if o.written += int64(len(p)); o.host.Limit > 0 && o.written > o.host.Limit {
		return 0, io.ErrShortBuffer
	}
	return o.Writer.Write(p)
}

// Says checks that the log contains each text.
func (r *Run) Says(texts ...string) *Run {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Log, text) {
			r.t.Errorf("the log lacks %q:\n%s", text, r.Log)
		}
	}
	return r
}

// Quiet checks that the log has only the two lines that announce the passes.
func (r *Run) Quiet() *Run {
	r.t.Helper()
	if strings.Count(r.Log, "\n") != 2 {
		r.t.Errorf("the log has more than the passes:\n%s", r.Log)
	}
	return r
}

// Hits checks that the disk tier served between least and most bytes.
func (r *Run) Hits(least, most int64) *Run {
	r.t.Helper()
	if r.DiskHitBytes < least || r.DiskHitBytes > most {
		r.t.Errorf("the disk tier served %d bytes, not %d to %d:\n%s", r.DiskHitBytes, least, most, r.Log)
	}
	return r
}

// Warm checks that the disk tier served at least the given number of bytes.
func (r *Run) Warm(least int64) *Run {
	r.t.Helper()
	return r.Hits(least, 1<<40)
}

// Cold checks that the disk tier served no more than a few small directories, which the run may have stored itself.
func (r *Run) Cold() *Run {
	r.t.Helper()
	return r.Hits(0, 4096)
}

// Loses checks that the archive was finished, and that exactly this number of files in it are damaged.
func (r *Run) Loses(files int) *Run {
	r.t.Helper()
	if r.Err != nil || r.Damaged != files {
		r.t.Fatalf("%d files are damaged, not %d; error: %v\n%s", r.Damaged, files, r.Err, r.Log)
	}
	return r
}
