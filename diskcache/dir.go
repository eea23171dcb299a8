package diskcache

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// These name the files of a cache directory. A volume's file names consist of filePrefix, its id and a suffix.
const (
	filePrefix     = "warmdump-"
	dataSuffix     = ".cache"
	indexSuffix    = ".index"
	newIndexSuffix = ".index.new"
	budgetFile     = "warmdump.budget"
	tagFile        = "CACHEDIR.TAG"
	tagText        = "Signature: 8a477f597d28d172789f06886806bc55\n# This is warmdump's cache. Backups can leave it out: see https://bford.info/cachedir/\n"
)

var volumeFile = regexp.MustCompile(`^warmdump-([0-9a-f]{16})\.(cache|index|index\.new)$`)

// ErrNoCache is returned by OpenExisting when the path holds no cache.
var ErrNoCache = errors.New("no cache")

// Options configure a Dir.
type Options struct {
	// Budget is in bytes. Zero means the budget that the directory has saved, or else DefaultBudget.
	Budget int64
	// Warn may be called from any goroutine. It gets at most one line for the faults of each Volume, and one whenever
	// making room finds damage or removes a volume after an error.
	Warn func(string)

	// Only tests set the other fields.
	timeout time.Duration
	before  func(step) error
	now     func() time.Time
	space   func(fd int) (total, free int64, err error)
}

// Dir is an open cache directory. It is safe for concurrent use.
type Dir struct {
	disk
	options     Options
	expected    atomic.Pointer[expectation]
	nextGiveWay atomic.Int64 // GiveWay does nothing before this Unix time, in nanoseconds.
	closed      chan struct{}
	closing     sync.Once
}

// DefaultDir returns the cache directory for this user, or "" if the user has none.
func DefaultDir() string {
	if os.Geteuid() == 0 {
		return "/var/cache/warmdump"
	}
	base, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(base, "warmdump")
}

// OpenDir opens a cache directory, creates it if necessary, and shrinks it to its budget.
func OpenDir(path string, o Options) (*Dir, error) {
	d := newDir(path, o)
	err := d.do(stepOpen, func() error { return os.MkdirAll(path, 0o700) })
	if err == nil {
		err = d.openRoot()
	}
	if err == nil {
		err = d.doLocked(stepOpen, d.markAsCache)
	}
	if err == nil {
		err = d.applyBudget()
	}
	return d.opened(err)
}

// OpenExisting is OpenDir for administration. It changes nothing unless it is
// given a budget, and returns ErrNoCache rather than make a cache.
func OpenExisting(path string, o Options) (*Dir, error) {
	d := newDir(path, o)
	var names []string
	err := d.openRoot()
	if err == nil {
		names, err = try(&d.disk, stepList, d.names)
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(names, isCacheFile) {
		err = ErrNoCache
	}
	if err == nil && o.Budget != 0 {
		err = d.applyBudget()
	}
	return d.opened(err)
}

func newDir(path string, o Options) *Dir {
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	if o.now == nil {
		o.now = time.Now
	}
	if o.space == nil {
		o.space = FileSystemSpace
	}
	timeout := cmp.Or(o.timeout, defaultTimeout)
	return &Dir{disk: disk{path: path, timeout: timeout, before: o.before}, options: o, closed: make(chan struct{})}
}

func (d *Dir) opened(err error) (*Dir, error) {
	if err != nil {
		d.Close()
		return nil, d.describe(err)
	}
	return d, nil
}

func (d *Dir) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cache directory %s: %w", d.path, withoutPath(err))
}

// Close closes the directory. Its volumes must be closed first.
func (d *Dir) Close() {
	d.closing.Do(func() { close(d.closed) })
	if d.root != nil {
		d.close(d.root)
	}
}

// openRoot opens the directory, through which all its files are reached from then on.
func (d *Dir) openRoot() (err error) {
	d.root, err = try(&d.disk, stepOpen, func() (*os.File, error) {
		root, err := os.OpenFile(d.path, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return nil, err
		}
		var st unix.Stat_t
		switch err = control(root, func(fd int) error { return unix.Fstat(fd, &st) }); {
		case err != nil:
		case int(st.Uid) != os.Geteuid():
			err = errors.New("another user owns it")
		case st.Mode&0o022 != 0:
			err = errors.New("other users can write to it")
		}
		return root, err
	})
	return err
}

// markAsCache makes the directory private and marks it for backups to skip, unless it holds other files than the cache's.
func (d *Dir) markAsCache() error {
	names, err := d.names()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(name string) bool { return !isCacheFile(name) && name != tagFile && name != "lost+found" }) {
		return nil
	}
	st, err := d.stat(".")
	if err == nil && st.Mode&0o777 != 0o700 {
		err = d.root.Chmod(0o700)
	}
	if err != nil {
		return err
	}
	_ = control(d.root, setNoDump) // Not every file system has the flag.
	if st, err := d.stat(tagFile); err == nil && st.Size > 0 && st.Mode&unix.S_IFMT == unix.S_IFREG {
		return nil
	}
	return d.writeFile(tagFile, tagText)
}

func isCacheFile(name string) bool { return name == budgetFile || volumeFile.MatchString(name) }

// VolumeID returns the id under which a volume's files are kept.
func VolumeID(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x", sum[:8])
}

// removeVolume needs the directory's lock. The index is emptied first, so that a kill leaves no entries without records.
// It is unlinked after the cache file, so a process whose cache file is still linked knows that the index belongs to it.
func (d *Dir) removeVolume(id string) error {
	if file, err := d.open(filePrefix+id+indexSuffix, os.O_RDWR); err == nil {
		if err := errors.Join(file.Truncate(0), file.Close()); err != nil {
			return err
		}
	}
	for _, suffix := range []string{dataSuffix, indexSuffix, newIndexSuffix} {
		if err := d.remove(filePrefix + id + suffix); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dir) discard(id string) error {
	return d.doLocked(stepRemove, func() error { return d.removeVolume(id) })
}

// discardBecause removes a volume whose records may be valid, and tells the user why.
func (d *Dir) discardBecause(id string, cause error) error {
	err := d.discard(id)
	if err == nil {
		d.options.Warn(fmt.Sprintf("cache file %s: %v; removed it", d.dataPath(id), withoutPath(cause)))
	}
	return err
}

func (d *Dir) dataPath(id string) string { return filepath.Join(d.path, filePrefix+id+dataSuffix) }

// today returns the date in the form of Entry.Used.
func (d *Dir) today() uint16 { return uint16(d.options.now().Unix() / (24 * 60 * 60)) }
