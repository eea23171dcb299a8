package diskcache

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

// Listing describes a cache directory.
type Listing struct {
	Budget  int64  `json:"budget"`
	Limit   int64  `json:"limit"` // the budget, or less if the file system is short of space
	Used    int64  `json:"used"`
	Volumes []Info `json:"volumes"` // by name
}

// Info describes a volume, as far as its header tells.
type Info struct {
	ID      string `json:"id"`
	Name    string `json:"name"`       // "" if the header cannot be read
	Bytes   int64  `json:"disk_bytes"` // of all its files
	InUse   bool   `json:"in_use"`
	Problem string `json:"problem,omitempty"`
	History
}

// Holding counts records.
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

// Details add what a volume's index holds.
type Details struct {
	Info
	Objects int64 `json:"objects"`
	Holding
	Metadata   Holding `json:"metadata"`
	Changed    Holding `json:"changed_files"`
	Small      Holding `json:"small_files"`
	Large      Holding `json:"large_files"`
	IndexBytes int64   `json:"index_bytes"`
	DeadBytes  int64   `json:"dead_bytes"` // of the cache file, that no entry names
}

// List describes the directory and its volumes. It changes nothing.
func (d *Dir) List() (Listing, error) {
	u, err := d.usage()
	if err != nil {
		return Listing{}, d.describe(err)
	}
	list := Listing{Budget: u.budget, Limit: u.limit, Used: u.used, Volumes: []Info{}}
	for _, v := range u.volumes {
		info := Info{ID: v.id, Bytes: v.bytes}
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

// inspect notes what is wrong with one volume as its Problem, and returns only
// the errors that concern them all.
func (d *Dir) inspect(info *Info, work func(*cacheFile) error) error {
	t := new(counterSet)
	switch err := d.visit(info.ID, os.O_RDONLY, t, work); {
	case err == nil:
		info.Problem = strings.Join(t.problems(), "; ")
	case d.failure.Load() != nil:
		return d.describe(err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errGone):
		info.Problem = "a file is missing"
	default:
		info.Problem = withoutPath(err).Error()
	}
	return nil
}

// Purge removes a volume's files. A run that is using them goes on without.
func (d *Dir) Purge(id string) error { return d.describe(d.discard(id)) }
