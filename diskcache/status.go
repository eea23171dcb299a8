package diskcache

import (
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Run holds a client's counters for one use of a volume.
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
	Missed       map[string]int64 `json:"missed,omitempty"` // Missed counts bytes, by the reason for the miss.
	Notes        []string         `json:"notes,omitempty"`
}

// HitRate returns the fraction of the requested bytes that either tier supplied.
func (r Run) HitRate() float64 {
	hits := r.RAMHitBytes + r.DiskHitBytes
	return float64(hits) / float64(max(hits+r.MissBytes, 1))
}

// Counters say what the disk tier did. Refused items found no room, obsolete records were dropped because their object
// changed, and evicted ones to make room. Damaged counts records and parts of the index. Bytes are counted before
// compression, except WrittenBytes, which is what went to the cache file and includes moved records.
type Counters struct {
	Stored        int64 `json:"stored"`
	StoredBytes   int64 `json:"stored_bytes"`
	WrittenBytes  int64 `json:"written_bytes"`
	Refused       int64 `json:"refused"`
	RefusedBytes  int64 `json:"refused_bytes"`
	Obsolete      int64 `json:"obsolete"`
	ObsoleteBytes int64 `json:"obsolete_bytes"`
	Evicted       int64 `json:"evicted"`
	EvictedBytes  int64 `json:"evicted_bytes"`
	Damaged       int64 `json:"damaged"`
}

// addCounts adds sign times each integer field of other to the same field of sum.
func addCounts[T Run | Counters](sum *T, other T, sign int64) {
	to, from := reflect.ValueOf(sum).Elem(), reflect.ValueOf(other)
	for i := range to.NumField() {
		if field := to.Field(i); field.CanInt() {
			field.SetInt(field.Int() + sign*from.Field(i).Int())
		}
	}
}

// counterSet collects Counters, and the kinds of damage that were found, from any goroutine.
type counterSet struct {
	onDamage func(what string) // It may be nil.

	mu    sync.Mutex
	sum   Counters
	kinds []string
}

func (c *counterSet) add(other Counters) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addCounts(&c.sum, other, 1)
}

func (c *counterSet) total() Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sum
}

func (c *counterSet) damage(what string) {
	c.mu.Lock()
	if c.sum.Damaged++; !slices.Contains(c.kinds, what) {
		c.kinds = append(c.kinds, what)
	}
	c.mu.Unlock()
	if c.onDamage != nil {
		c.onDamage(what)
	}
}

func (c *counterSet) problems() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.kinds)
}

// History is what the cache file records of a volume's use. The last run may still be under way.
type History struct {
	LastUse      time.Time `json:"last_use"`
	Runs         int64     `json:"runs"`
	LastRun      Run       `json:"last_run"`
	LastCounters Counters  `json:"last_run_counters"`
	AllRuns      Run       `json:"all_runs"`
	Counters     Counters  `json:"counters"`
}

// status is what the status slot holds.
type status struct {
	History
	PID int `json:"pid,omitempty"` // PID is the last run's process, or 0 once that run has ended.
}

// readStatus returns an empty status if the slot is damaged. It needs the directory's lock.
func (c *cacheFile) readStatus() (s status, _ error) {
	raw, err := c.readSlot(statusSlot)
	if err != nil || json.Unmarshal(raw, &s) != nil {
		return status{}, err
	}
	return s, nil
}

func (c *cacheFile) status() (status, error) { return tryLocked(&c.dir.disk, stepHeader, c.readStatus) }

// editStatus drops the last notes if the status does not fit in its slot.
func (c *cacheFile) editStatus(edit func(*status)) error {
	return c.dir.doLocked(stepHeader, func() error {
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
