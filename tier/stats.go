package tier

import (
	"slices"
	"sync"

	"github.com/warmdump/warmdump/diskcache"
)

// Stats says where bytes came from. Hits and misses count pieces; the source's
// figures count all that it was asked for, including gaps that a merged read covered.
type Stats struct {
	SourceBytes  int64 `json:"source_bytes"`
	SourceReads  int64 `json:"source_reads"`
	RAMHits      int64 `json:"ram_hits"`
	RAMHitBytes  int64 `json:"ram_hit_bytes"`
	DiskHits     int64 `json:"disk_hits"`
	DiskHitBytes int64 `json:"disk_hit_bytes"`
	Misses       int64 `json:"misses"`
	MissBytes    int64 `json:"miss_bytes"`
	// WrittenBytes is what was written to the disk tier.
	WrittenBytes int64 `json:"cache_written_bytes"`
}

// plus returns s with o added to it, or subtracted if sign is -1.
func (s Stats) plus(o Stats, sign int64) Stats {
	return Stats{
		SourceBytes: s.SourceBytes + sign*o.SourceBytes, SourceReads: s.SourceReads + sign*o.SourceReads,
		RAMHits: s.RAMHits + sign*o.RAMHits, RAMHitBytes: s.RAMHitBytes + sign*o.RAMHitBytes,
		DiskHits: s.DiskHits + sign*o.DiskHits, DiskHitBytes: s.DiskHitBytes + sign*o.DiskHitBytes,
		Misses: s.Misses + sign*o.Misses, MissBytes: s.MissBytes + sign*o.MissBytes,
		WrittenBytes: s.WrittenBytes + sign*o.WrittenBytes,
	}
}

// Since returns what has been counted after earlier was taken.
func (s Stats) Since(earlier Stats) Stats { return s.plus(earlier, -1) }

// origin says which tier serves a piece, or why neither can.
type origin uint8

const (
	nowhere origin = iota // The piece is empty or too long.
	fromRAM
	fromDisk
	missAbsent
	missVersion
	missStamp
	missDamaged
	missUncacheable
	origins
)

func (o origin) missed() bool { return o >= missAbsent }

// missReasons has the keys under which the cache directory stores missed bytes.
var missReasons = map[origin]string{
	missAbsent:      "not in the cache",
	missVersion:     "changed since it was cached",
	missStamp:       "read again to be sure",
	missDamaged:     "damaged or evicted",
	missUncacheable: "never cached",
}

// counters records what a volume has served.
type counters struct {
	mu                       sync.Mutex
	pieces, bytes            [origins]int64
	sourceReads, sourceBytes int64
	notes                    []string
}

func (c *counters) count(loads []load) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range loads {
		c.pieces[loads[i].origin]++
		c.bytes[loads[i].origin] += loads[i].size
	}
}

// Stats returns the volume's counters so far.
func (v *Volume) Stats() Stats {
	c := &v.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	reads, bytes := v.source.TakeTraffic()
	c.sourceReads += reads
	c.sourceBytes += bytes
	s := Stats{
		SourceReads: c.sourceReads, SourceBytes: c.sourceBytes,
		RAMHits: c.pieces[fromRAM], RAMHitBytes: c.bytes[fromRAM],
		DiskHits: c.pieces[fromDisk], DiskHitBytes: c.bytes[fromDisk],
	}
	for o := missAbsent; o < origins; o++ {
		s.Misses += c.pieces[o]
		s.MissBytes += c.bytes[o]
	}
	if v.disk != nil {
		s.WrittenBytes = v.disk.Counters().WrittenBytes
	}
	return s
}

// Note adds a line to what the cache directory records of this run.
func (v *Volume) Note(line string) {
	v.counters.mu.Lock()
	defer v.counters.mu.Unlock()
	v.counters.notes = append(v.counters.notes, line)
}

func (v *Volume) report(s Stats) {
	if v.kind == "" {
		return
	}
	run := diskcache.Run{
		Kind: v.kind, SourceReads: s.SourceReads, SourceBytes: s.SourceBytes,
		RAMHits: s.RAMHits, RAMHitBytes: s.RAMHitBytes, DiskHits: s.DiskHits, DiskHitBytes: s.DiskHitBytes,
		Misses: s.Misses, MissBytes: s.MissBytes, Missed: map[string]int64{},
	}
	v.counters.mu.Lock()
	run.Notes = slices.Clone(v.counters.notes)
	for o, reason := range missReasons {
		if bytes := v.counters.bytes[o]; bytes > 0 {
			run.Missed[reason] = bytes
		}
	}
	v.counters.mu.Unlock()
	v.disk.Report(run)
}
