package diskcache

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/index"
)

// DefaultBudget is the budget of a directory that was never given one.
const DefaultBudget = 10 << 30

const (
	maxBudget = 1 << 60
	blockSize = 4096
	// emptyVolume is what a volume without records counts for.
	emptyVolume = headerSize + index.MinSize
)

var (
	errNoRoom   = errors.New("its budget is too small")
	errDiskFull = errors.New("its file system has less than 10% free")
)

// FileSystemSpace measures the file system of an open directory. Tests replace it
// before they open a Dir, so as not to depend on how full their host is.
var FileSystemSpace = fileSystemSpace

// ParseSize reads a budget such as "512MiB", "10G" or "1.5 gb".
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size == 0 || size > maxBudget {
		return 0, fmt.Errorf("%q is not a size such as 512MiB or 20G", text)
	}
	return int64(size), nil
}

// usage is the directory's account at one moment.
type usage struct {
	budget  int64
	limit   int64 // the budget, or less if the file system is short of space
	used    int64
	volumes []volumeUsage // the largest first
}

type volumeUsage struct {
	id    string
	bytes int64
}

// free is what indexes and new volumes may take. The margin is for the blocks
// that a file system adds to a file by itself.
func (u usage) free() int64 { return u.limit - 4*blockSize - u.limit/1024 - u.used }

// freeForRecords leaves room for indexing them.
func (u usage) freeForRecords() int64 {
	return u.free() - min(max(u.limit/48, index.MinSize), 64<<20)
}

func (u usage) of(id string) int64 {
	for _, v := range u.volumes {
		if v.id == id {
			return v.bytes
		}
	}
	return 0
}

// shortage says why there is no room.
func (u usage) shortage() error {
	if u.limit < u.budget {
		return errDiskFull
	}
	return errNoRoom
}

func (d *Dir) usage() (usage, error) { return try(&d.disk, stepList, d.measure) }

// measure counts each of our files at the greater of its length and its allocation.
func (d *Dir) measure() (usage, error) {
	names, err := d.names()
	if err != nil {
		return usage{}, err
	}
	u := usage{budget: cmp.Or(d.savedBudget(), d.options.Budget, DefaultBudget)}
	volumes := map[string]int64{}
	var expected int64
	for _, name := range append(names, ".") {
		match := volumeFile.FindStringSubmatch(name)
		if match == nil && name != budgetFile && name != tagFile && name != "." {
			continue
		}
		st, err := d.stat(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return usage{}, err
		}
		if e := d.expected.Load(); e != nil && e.device == uint64(st.Dev) { //nolint:unconvert // it is narrower on some systems
			expected = e.bytes
		}
		size := (min(max(st.Size, st.Blocks*512), maxBudget) + blockSize - 1) &^ (blockSize - 1)
		if match != nil {
			if !strings.HasSuffix(name, dataSuffix) {
				size = max(size, index.MinSize)
			}
			volumes[match[1]] += size
		}
		u.used += size
	}
	for _, id := range slices.Sorted(maps.Keys(volumes)) {
		u.volumes = append(u.volumes, volumeUsage{id, volumes[id]})
	}
	slices.SortStableFunc(u.volumes, func(a, b volumeUsage) int { return cmp.Compare(b.bytes, a.bytes) })
	err = control(d.root, func(fd int) error {
		total, free, err := d.options.space(fd)
		u.limit = max(min(u.budget, u.used+free-expected-total/10), 0)
		return err
	})
	return u, err
}

// budgetText carries a checksum, since one flipped digit would empty the cache or overfill the disk.
func budgetText(budget int64) string {
	return fmt.Sprintf("%d %016x\n", budget, xxh3.HashString(fmt.Sprint(budget)))
}

// remembered returns the budget last given to the directory, or 0.
func (d *Dir) savedBudget() (budget int64) {
	file, err := d.open(budgetFile, os.O_RDONLY)
	if err != nil {
		return 0
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 64))
	if _, err := fmt.Sscan(string(text), &budget); err != nil || string(text) != budgetText(budget) {
		return 0
	}
	return budget
}

// applyBudget remembers a new budget, and enforces the one in force.
func (d *Dir) applyBudget() error {
	if budget := d.options.Budget; budget != 0 {
		err := d.do(stepHeader, func() error {
			return d.locked(func() error {
				if d.savedBudget() == budget {
					return nil
				}
				return d.writeFile(budgetFile, budgetText(budget))
			})
		})
		if err != nil {
			return err
		}
	}
	return d.fit(0)
}

// grow lengthens a file by up to want(u) bytes, and returns the new part.
func (d *Dir) grow(file *os.File, want func(u usage, size int64) (int64, error)) (added extent, err error) {
	err = d.locked(func() error {
		u, err := d.measure()
		if err != nil {
			return err
		}
		size, err := linkedSize(file)
		if err != nil {
			return err
		}
		by, err := want(u, size)
		if err != nil || by == 0 {
			return err
		}
		added = extent{size, size + by}
		return control(file, func(fd int) error { return extend(fd, size, by) })
	})
	return added, err
}

// extent is the bytes of a file from one offset up to another.
type extent struct{ from, to int64 }

func (e extent) size() int64 { return e.to - e.from }
