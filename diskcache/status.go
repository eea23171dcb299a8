package diskcache

import (
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// Run is a client's account of one use of a volume.
type Run struct {
	Kind         string           `json:"kind,omitempty"`
	SourceReads  int64            `json:"source_reads"`
	SourceBytes  int64            `json:"source_bytes"`
	RAMHits      int64            `json:"ram_hits"`
	RAMHitBytes  int64            `json:"ram_hit_bytes"`
	DiskHits     int64            `json:"disk_hits"`
	DiskHitBytes int64            `json:"disk_hit_bytes"`
	Misses       int64            `json:"misses"`
	MissBytes    int64            `json:"miss_bytes"`
	Missed       map[string]int64 `json:"missed,omitempty"` // bytes, by reason
	Notes        []string         `json:"notes,omitempty"`
}

// HitRate is the part of the bytes asked for that either tier had, from 0 to 1.
func (r Run) HitRate() float64 {
	hits := r.RAMHitBytes + r.DiskHitBytes
	return float64(hits) / float64(max(hits+r.MissBytes, 1))
}

func (r *Run) add(other Run, sign int64) {
	r.SourceReads += sign * other.SourceReads
	r.SourceBytes += sign * other.SourceBytes
	r.RAMHits += sign * other.RAMHits
	r.RAMHitBytes += sign * other.RAMHitBytes
	r.DiskHits += sign * other.DiskHits
	r.DiskHitBytes += sign * other.DiskHitBytes
	r.Misses += sign * other.Misses
	r.MissBytes += sign * other.MissBytes
}

// Counters say what the disk tier did. Bytes are plain ones, except WrittenBytes.
type Counters struct {
	Stored        int64 `json:"stored"`
	StoredBytes   int64 `json:"stored_bytes"`
	WrittenBytes  int64 `json:"written_bytes"` // to the cache file, moved records included
	Refused       int64 `json:"refused"`       // for lack of room
	RefusedBytes  int64 `json:"refused_bytes"`
	Obsolete      int64 `json:"obsolete"` // dropped because their object changed
	ObsoleteBytes int64 `json:"obsolete_bytes"`
	Evicted       int64 `json:"evicted"` // dropped to make room
	EvictedBytes  int64 `json:"evicted_bytes"`
	Damaged       int64 `json:"damaged"` // records, and parts of the index
}

func (c *Counters) add(other Counters, sign int64) {
	c.Stored += sign * other.Stored
	c.StoredBytes += sign * other.StoredBytes
	c.WrittenBytes += sign * other.WrittenBytes
	c.Refused += sign * other.Refused
	c.RefusedBytes += sign * other.RefusedBytes
	c.Obsolete += sign * other.Obsolete
	c.ObsoleteBytes += sign * other.ObsoleteBytes
	c.Evicted += sign * other.Evicted
	c.EvictedBytes += sign * other.EvictedBytes
	c.Damaged += sign * other.Damaged
}

// tally gathers Counters from any goroutine.
type counterSet struct {
	onDamage func(what string) // may be nil

	mu    sync.Mutex
	sum   Counters
	kinds []string // of damage
}

func (t *counterSet) add(c Counters) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum.add(c, 1)
}

func (t *counterSet) total() Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}

func (t *counterSet) damage(what string) {
	t.mu.Lock()
	if t.sum.Damaged++; !slices.Contains(t.kinds, what) {
		t.kinds = append(t.kinds, what)
	}
	t.mu.Unlock()
	if t.onDamage != nil {
		t.onDamage(what)
	}
}

func (t *counterSet) problems() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.kinds)
}

// History is what is remembered of a volume's use.
type History struct {
	LastUse      time.Time `json:"last_use"`
	Runs         int64     `json:"runs"`
	LastRun      Run       `json:"last_run"` // or the one under way
	LastCounters Counters  `json:"last_run_counters"`
	AllRuns      Run       `json:"all_runs"`
	Counters     Counters  `json:"counters"`
}

// status is what the status slot holds.
type status struct {
	History
	PID int `json:"pid,omitempty"` // of the last run, until it ends
}

// readStatus takes a damaged status for a new one.
func (c *cacheFile) readStatus() (s status, _ error) {
	raw, err := statusSlot.read(c.data)
	if err != nil || json.Unmarshal(raw, &s) != nil {
		return status{}, err
	}
	return s, nil
}

func (c *cacheFile) status() (status, error) {
	s := new(status)
	err := c.withHeader(func() (err error) {
		*s, err = c.readStatus()
		return err
	})
	if err != nil {
		return status{}, err
	}
	return *s, nil
}

func (c *cacheFile) editStatus(edit func(*status)) error {
	return c.withHeader(func() error {
		s, err := c.readStatus()
		if err != nil {
			return err
		}
		for edit(&s); ; s.LastRun.Notes = s.LastRun.Notes[:len(s.LastRun.Notes)/2] {
			raw, err := json.Marshal(s)
			if err != nil {
				return err
			}
			if len(raw) <= statusSlot.capacity() || len(s.LastRun.Notes) == 0 {
				return statusSlot.write(c.data, raw)
			}
		}
	})
}
