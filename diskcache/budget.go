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
	"time"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/index"
)

// DefaultBudget is the budget of a directory that was never given one.
const DefaultBudget = 10 << 30

const (
	maxBudget = 1 << 60
	blockSize = 4096
	// emptyVolume is what a volume without records counts against the budget.
	emptyVolume = headerSize + index.MinSize
)

var (
	errNoRoom   = errors.New("its budget is too small")
	errDiskFull = errors.New("its file system has less than 10% free")
)

// FileSystemSpace measures the file system of an open directory. Tests replace it before they open a Dir, so that they do
// not depend on how full their host is.
var FileSystemSpace = fileSystemSpace

// ParseSize reads a budget such as "512MiB", "10G" or "1.5 gb".
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size == 0 || size > maxBudget {
		return 0, fmt.Errorf("%q is not a size such as 512MiB or 20G", text)
	}
	return int64(size), nil
}

// usage is a measurement of the directory at one moment.
type usage struct {
	budget  int64
	limit   int64 // The limit is the budget, or less if the file system is short of space.
	used    int64
	volumes []string // These are the volumes' ids, from the largest volume to the smallest.
	sizes   map[string]int64
}

// free returns the space that indexes and new volumes may take. It leaves a margin for the blocks that a file system adds
// to a file by itself.
func (u usage) free() int64 { return u.limit - 4*blockSize - u.limit/1024 - u.used }

// freeForRecords returns the space that records may take, which leaves room for indexing them.
func (u usage) freeForRecords() int64 {
	return u.free() - min(max(u.limit/48, index.MinSize), 64<<20)
}

// shortage says why there is no room.
func (u usage) shortage() error {
	if u.limit < u.budget {
		return errDiskFull
	}
	return errNoRoom
}

func (d *Dir) usage() (usage, error) { return tryLocked(&d.disk, stepList, d.measure) }

// measure counts each of the cache's files at the greater of its length and its allocation. It needs the directory's
// lock.
func (d *Dir) measure() (usage, error) {
	names, err := d.names()
	if err != nil {
		return usage{}, err
	}
	saved, err := d.savedBudget()
	if err != nil && !errors.Is(err, errUnreadable) {
		return usage{}, err
	}
	u := usage{budget: cmp.Or(saved, d.options.Budget, DefaultBudget), sizes: map[string]int64{}}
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
		if e := d.expected.Load(); e != nil && e.device == uint64(st.Dev) { //nolint:unconvert // Dev is narrower on some systems.
			expected = e.bytes
		}
		size := (min(max(st.Size, st.Blocks*512), maxBudget) + blockSize - 1) &^ (blockSize - 1)
		if match != nil {
			if !strings.HasSuffix(name, dataSuffix) {
				size = max(size, index.MinSize)
			}
			u.sizes[match[1]] += size
		}
		u.used += size
	}
	u.volumes = slices.Sorted(maps.Keys(u.sizes))
	slices.SortStableFunc(u.volumes, func(a, b string) int { return cmp.Compare(u.sizes[b], u.sizes[a]) })
	total, free, err := d.space()
	u.limit = max(min(u.budget, u.used+free-expected-total/10), 0)
	return u, err
}

func (d *Dir) space() (total, free int64, err error) {
	err = control(d.root, func(fd int) error { total, free, err = d.options.space(fd); return err })
	return total, free, err
}

// budgetText adds a checksum, since one wrong digit could empty the cache or overfill the disk.
func budgetText(budget int64) string {
	return fmt.Sprintf("%d %016x\n", budget, xxh3.HashString(fmt.Sprint(budget)))
}

// savedBudget returns the budget last given to the directory, or 0. It returns errUnreadable if the file is damaged.
// Callers must not ignore other errors, since the default budget may be far smaller than the saved one.
func (d *Dir) savedBudget() (budget int64, _ error) {
	file, err := d.open(budgetFile, os.O_RDONLY)
	if isAbsent(err) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if _, bad := fmt.Sscan(string(text), &budget); err != nil || bad != nil || string(text) != budgetText(budget) {
		return 0, cmp.Or(err, errUnreadable)
	}
	return budget, nil
}

// applyBudget saves a new budget, and enforces the one in force.
func (d *Dir) applyBudget() error {
	err := d.doLocked(stepHeader, func() error {
		switch saved, err := d.savedBudget(); {
		case d.options.Budget != 0 && d.options.Budget != saved:
			return d.writeFile(budgetFile, budgetText(d.options.Budget))
		case errors.Is(err, errUnreadable):
			d.options.Warn(fmt.Sprintf("cache directory %s: its budget file was damaged; using the default budget", d.path))
			return d.remove(budgetFile)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.fit(0)
}

// grow lengthens a file by as many bytes as want returns, and returns the new part.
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

// extent is a range of bytes in a file. It includes from, and excludes to.
type extent struct{ from, to int64 }

func (e extent) size() int64 { return e.to - e.from }

// expectation is what another writer is going to add to a file system.
type expectation struct {
	device uint64
	bytes  int64
}

// Expect announces how many more bytes, such as an archive's, are going to be written to the file system with this device
// number. If the cache is on that file system, it leaves room for them.
func (d *Dir) Expect(device uint64, bytes int64) { d.expected.Store(&expectation{device, bytes}) }

// GiveWay shrinks the cache if less than 5% of its file system is free, even under a running dump, and reports whether
// that freed anything. It should be called again before headroom more bytes have been written.
func (d *Dir) GiveWay() (freed bool, headroom int64) {
	const leastHeadroom, mostHeadroom = 256 << 10, 64 << 20
	surplus, err := try(&d.disk, stepList, func() (int64, error) {
		total, free, err := d.space()
		return free - total/20, err
	})
	if err != nil {
		return false, mostHeadroom
	}
	if surplus > 0 {
		return false, min(max(surplus/4, leastHeadroom), mostHeadroom)
	}
	began := time.Now()
	if began.UnixNano() < d.nextGiveWay.Load() {
		return false, leastHeadroom
	}
	before, err := d.usage()
	if err != nil || len(before.volumes) == 0 {
		return false, mostHeadroom
	}
	if d.fit(0) != nil { // A lasting error may take up only a tenth of the caller's time. What fit freed still counts.
		d.nextGiveWay.Store(began.Add(10 * time.Since(began)).UnixNano())
	}
	after, err := d.usage()
	return err == nil && after.used < before.used, leastHeadroom
}
