package diskcache

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/index"
)

var (
	errGone      = errors.New("the volume's files were purged or replaced")
	errTruncated = errors.New("the volume's cache file was cut short")
)

// cacheFile is a volume's open cache file, with its index.
type cacheFile struct {
	epoch    uint64 // The epoch distinguishes this file from all others, including earlier files of the volume.
	name     string // This is the volume's name, cut to maxName bytes.
	state    []byte // This is the state that the handle last read or wrote. Volume.stateMu guards it.
	dir      *Dir
	id       string
	data     *os.File
	index    *index.Index
	counters *counterSet

	readOnly   bool // Damage is reported, but not repaired.
	overBudget bool // The directory is being shrunk to its budget, and the index may exceed that meanwhile.
}

// openFile opens a volume that exists. It needs the directory's lock.
func (d *Dir) openFile(id string, flags int, counters *counterSet) (*cacheFile, error) {
	data, err := d.open(filePrefix+id+dataSuffix, flags)
	if errors.Is(err, errNotPrivate) {
		return nil, errUnreadable
	} else if err != nil {
		return nil, err
	}
	c := &cacheFile{dir: d, id: id, data: data, counters: counters, readOnly: flags == os.O_RDONLY}
	if err := c.load(); err != nil {
		return nil, errors.Join(err, data.Close())
	}
	return c, nil
}

// load reads the header of a file that has just been opened, and sets up its index.
func (c *cacheFile) load() error {
	size, err := linkedSize(c.data)
	if err != nil {
		return err
	}
	if err := c.readIdentity(size); errors.Is(err, errUnreadable) && size <= headerSize && !c.dir.hasIndex(c.id) {
		return fs.ErrNotExist // A kill interrupted createFile.
	} else if err != nil {
		return err
	}
	c.index = index.New(indexFile{c, indexSuffix}, c.epoch, !c.readOnly)
	if c.state, err = stateSlot.read(c.data); err != nil || c.readOnly {
		return err
	}
	file, err := c.dir.open(c.fileName(indexSuffix), os.O_RDWR)
	if isAbsent(err) {
		c.counters.damage("its index was missing")
		return c.dir.writeFile(c.fileName(indexSuffix), "")
	} else if err != nil {
		return err
	}
	return file.Close()
}

// openAndTest opens a volume that exists, and checks that its files can be read, synced and locked.
func (d *Dir) openAndTest(id string, counters *counterSet) (*cacheFile, error) {
	c, err := tryLocked(&d.disk, stepOpen, func() (*cacheFile, error) { return d.openFile(id, os.O_RDWR, counters) })
	if err != nil {
		return nil, err
	}
	_, err = c.readAt(make([]byte, blockSize), headerSize, true)
	if err = cmp.Or(err, c.sync(extent{}), indexFile{c, indexSuffix}.Use(true, (*os.File).Sync)); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// hasIndex reports whether anything may have been committed to a volume's index.
func (d *Dir) hasIndex(id string) bool {
	st, err := d.stat(filePrefix + id + indexSuffix)
	return st.Size > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// visit opens a volume that exists, runs work on it, and adds what work counted to the volume's status.
func (d *Dir) visit(id string, flags int, counters *counterSet, work func(*cacheFile) error) error {
	c, err := tryLocked(&d.disk, stepOpen, func() (*cacheFile, error) { return d.openFile(id, flags, counters) })
	if err != nil {
		return err
	}
	defer c.close()
	if err := work(c); err != nil || counters.total() == (Counters{}) || c.readOnly {
		return err
	}
	return c.editStatus(func(s *status) { addCounts(&s.Counters, counters.total(), 1) })
}

// maintain is visit for work that writes. It removes a volume that is proven broken, and ignores one that is purged
// meanwhile. Any other error may pass, so it is returned and the volume is kept.
func (d *Dir) maintain(id string, counters *counterSet, work func(*cacheFile) error) error {
	err := d.visit(id, os.O_RDWR, counters, work)
	if errors.Is(err, errGone) {
		return nil
	} else if !errors.Is(err, errUnreadable) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Another process may have made the volume anew, so it is checked again under the lock that covers its removal.
	return d.doLocked(stepRemove, func() error {
		switch c, err := d.openFile(id, os.O_RDONLY, counters); {
		case err == nil:
			return c.data.Close()
		case errors.Is(err, errUnreadable):
			counters.damage("its header was " + errUnreadable.Error())
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case d.hasIndex(id):
			counters.damage("its cache file was missing")
		}
		return d.removeVolume(id)
	})
}

// createFile gives a volume new files without records. slots holds the state and status slots of an earlier file, or
// nothing. createFile needs the directory's lock.
func (d *Dir) createFile(name string, slots []byte, counters *counterSet) (*cacheFile, error) {
	id := VolumeID(name)
	if err := d.removeVolume(id); err != nil {
		return nil, err
	}
	if u, err := d.measure(); err != nil {
		return nil, err
	} else if u.free() < emptyVolume {
		return nil, u.shortage()
	}
	if err := d.writeFile(filePrefix+id+indexSuffix, ""); err != nil {
		return nil, err
	}
	data, err := d.create(filePrefix + id + dataSuffix)
	if err != nil {
		return nil, err
	}
	defer data.Close()
	_, err = data.WriteAt(slots, stateSlot.from)
	if err := cmp.Or(err, data.Truncate(headerSize), writeIdentity(data, name)); err != nil {
		return nil, err
	}
	return d.openFile(id, os.O_RDWR, counters)
}

func (c *cacheFile) fileName(suffix string) string { return filePrefix + c.id + suffix }

func (c *cacheFile) close() { c.dir.close(c.data) }

// linkedSize returns a file's length, or errGone if it has been removed.
func linkedSize(file *os.File) (int64, error) {
	var st unix.Stat_t
	if err := control(file, func(fd int) error { return unix.Fstat(fd, &st) }); err != nil {
		return 0, err
	}
	if st.Nlink == 0 {
		return 0, errGone
	}
	return st.Size, nil
}

func (c *cacheFile) size() (int64, error) {
	return try(&c.dir.disk, stepList, func() (int64, error) { return linkedSize(c.data) })
}

// checkLength returns an error if the file has been removed, or ends before the given offset.
func (c *cacheFile) checkLength(end int64) error {
	size, err := linkedSize(c.data)
	if err == nil && size < end {
		return errTruncated
	}
	return err
}

// lock sets the cache file's flock, and returns errBusy if it cannot within wait. Later lookups see the records that
// other processes have moved until then.
func (c *cacheFile) lock(how int, wait time.Duration) error {
	defer c.index.Forget()
	return c.dir.do(stepLock, func() error { return flock(c.data, how, wait) })
}

// exclusively runs work while no other handle can write records. It returns errBusy if one is writing now.
func (c *cacheFile) exclusively(work func() error) error {
	if err := c.lock(unix.LOCK_EX, 0); err != nil {
		return err
	}
	return cmp.Or(work(), c.lock(unix.LOCK_UN, 0))
}

// writeAt never lengthens the file. It returns an error if the file was purged or cut before or during the write.
func (c *cacheFile) writeAt(records []byte, offset int64) error {
	c.counters.add(Counters{WrittenBytes: int64(len(records))})
	return c.dir.do(stepWrite, func() error {
		end := offset + int64(len(records))
		if err := c.checkLength(end); err != nil {
			return err
		}
		if _, err := c.data.WriteAt(records, offset); err != nil {
			return err
		}
		return c.checkLength(end)
	})
}

// readAt returns fewer bytes at the end of the file, and no error.
func (c *cacheFile) readAt(into []byte, offset int64, keepPages bool) ([]byte, error) {
	return try(&c.dir.disk, stepRead, func() ([]byte, error) {
		n, err := c.data.ReadAt(into, offset)
		if errors.Is(err, io.EOF) {
			err = c.checkLength(0)
		}
		if !keepPages {
			c.dropPages(extent{offset, offset + int64(n)})
		}
		return into[:n], err
	})
}

// sync makes what was written durable, and takes it out of the page cache.
func (c *cacheFile) sync(written extent) error {
	return c.dir.do(stepSync, func() error {
		defer c.dropPages(written)
		return c.data.Sync()
	})
}

func (c *cacheFile) dropPages(e extent) {
	if e.size() > 0 {
		_ = control(c.data, func(fd int) error { return dropPages(fd, e.from, e.size()) }) // This is only advice.
	}
}

// readSlot checks that the file has not been removed, and reads a slot. It needs the directory's lock.
func (c *cacheFile) readSlot(s slot) ([]byte, error) {
	if err := c.checkLength(headerSize); err != nil {
		return nil, err
	}
	return s.read(c.data)
}

// indexFile is the index.File of a cache file's index, or of its replacement.
type indexFile struct {
	*cacheFile
	suffix string
}

func (f indexFile) open(flags int) (*os.File, error) {
	file, err := f.dir.open(f.fileName(f.suffix), flags)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errGone
	} else if err != nil {
		return nil, err
	}
	if err := f.checkLength(0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (f indexFile) Use(write bool, fn func(*os.File) error) error {
	s, flags, how := stepIndexRead, os.O_RDONLY, unix.LOCK_SH
	if write {
		s, flags, how = stepIndexCommit, os.O_RDWR, unix.LOCK_EX
	}
	return f.dir.do(s, func() error {
		file, err := f.open(flags)
		if err != nil {
			return err
		}
		if err = f.dir.withFlock(file, how, fn); errors.Is(err, index.ErrDamaged) {
			// A purge that is under way looks like damage. It holds the directory's lock until it is over.
			return cmp.Or(f.dir.locked(func() error { return f.checkLength(0) }), err)
		}
		return err
	})
}

func (f indexFile) Grow(bytes int64) error {
	return f.dir.do(stepGrow, func() error {
		file, err := f.open(os.O_RDWR)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = f.dir.grow(file, func(u usage, size int64) (int64, error) {
			by := max(bytes, size/16)
			if !f.overBudget {
				by = min(by, u.free())
			}
			if by < blockSize {
				return 0, fmt.Errorf("%w: %w", index.ErrFull, u.shortage())
			}
			return by &^ (blockSize - 1), nil
		})
		return err
	})
}

func (f indexFile) Damaged() { f.counters.damage("its index was damaged") }
