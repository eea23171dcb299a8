package diskcache

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// Listing describes a cache directory.
type Listing struct {
	Budget  int64  `json:"budget"`
	Limit   int64  `json:"limit"` // Limit is the budget, or less if the file system is short of space.
	Used    int64  `json:"used"`
	Volumes []Info `json:"volumes"` // The volumes are sorted by name.
}

// Info describes a volume, from its header and the sizes of its files.
type Info struct {
	ID      string `json:"id"`
	Name    string `json:"name"` // Name is empty if the header cannot be read.
	Bytes   int64  `json:"disk_bytes"`
	InUse   bool   `json:"in_use"`
	Problem string `json:"problem,omitempty"`
	History

	readFailed bool // An error that may pass kept the History from being read.
}

// UnusedFor reports whether the volume is known not to have been used for so long. A broken volume counts as unused.
func (i Info) UnusedFor(age time.Duration) bool {
	return !i.InUse && !i.readFailed && time.Since(i.LastUse) >= age
}

// Holding counts records, and their bytes before compression (plain) and as stored.
type Holding struct {
	Entries     int64 `json:"entries"`
	PlainBytes  int64 `json:"plain_bytes"`
	RecordBytes int64 `json:"record_bytes"`
}

func (h *Holding) add(e Entry) {
	h.Entries++
	h.PlainBytes += int64(e.Length)
	h.RecordBytes += int64(e.Size)
}

// Details adds what a volume's index holds to its Info.
type Details struct {
	Info
	Objects int64 `json:"objects"`
	Holding
	Metadata   Holding `json:"metadata"`
	Changed    Holding `json:"changed_files"`
	Small      Holding `json:"small_files"`
	Large      Holding `json:"large_files"`
	IndexBytes int64   `json:"index_bytes"`
	DeadBytes  int64   `json:"dead_bytes"` // No entry refers to these bytes of the cache file.
}

// List describes the directory and its volumes. It changes nothing.
func (d *Dir) List() (Listing, error) {
	u, err := d.usage()
	if err != nil {
		return Listing{}, d.describe(err)
	}
	list := Listing{Budget: u.budget, Limit: u.limit, Used: u.used, Volumes: []Info{}}
	for _, id := range u.volumes {
		info := Info{ID: id, Bytes: u.sizes[id]}
		err := d.inspect(&info, func(c *cacheFile) error {
			st, err := c.status()
			info.Name, info.History, info.InUse = c.name, st.History, st.PID > 0 && unix.Kill(st.PID, 0) == nil
			return err
		})
		if err != nil {
			return Listing{}, err
		}
		list.Volumes = append(list.Volumes, info)
	}
	slices.SortFunc(list.Volumes, func(a, b Info) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return list, nil
}

// Show reads through the index of a listed volume. It changes nothing.
func (d *Dir) Show(info Info) (Details, error) {
	details := Details{Info: info}
	classes := [index.Classes]*Holding{Metadata: &details.Metadata, Changed: &details.Changed, Small: &details.Small, Large: &details.Large}
	err := d.inspect(&details.Info, func(c *cacheFile) error {
		var last uint64
		err := c.index.Walk(0, math.MaxUint64, func(entries []Entry) error {
			for _, e := range entries {
				if e.Object != last || details.Entries == 0 {
					details.Objects, last = details.Objects+1, e.Object
				}
				details.add(e)
				classes[e.Class].add(e)
			}
			return nil
		})
		if err != nil {
			return err
		}
		size, err := c.size()
		details.IndexBytes, details.DeadBytes = max(info.Bytes-size, 0), max(size-headerSize-details.RecordBytes, 0)
		return err
	})
	return details, err
}

// inspect runs work on a volume, and records any error as the volume's Problem. It returns only a stall, which concerns
// all volumes.
func (d *Dir) inspect(info *Info, work func(*cacheFile) error) error {
	counters := new(counterSet)
	switch err := d.visit(info.ID, os.O_RDONLY, counters, work); {
	case err == nil:
		info.Problem = strings.Join(counters.problems(), "; ")
	case d.stalled() != nil:
		return d.describe(err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errGone):
		info.Problem = "a file is missing"
	default:
		info.Problem, info.readFailed = withoutPath(err).Error(), !errors.Is(err, errUnreadable)
	}
	return nil
}

// Purge removes a volume's files. A run that is using them goes on without the disk tier.
func (d *Dir) Purge(id string) error { return d.describe(d.discard(id)) }
