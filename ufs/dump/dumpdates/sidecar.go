package dumpdates

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	journalName = "journal"
	partialName = "partial"
	// Name hash, level, wall clock and Unix time.
	censusNameFormat = "census_%x_%d_%d_%d"
)

// sidecar is the directory beside a dumpdates file. The file's lock guards it.
type sidecar string

func (s sidecar) path(name string) string { return filepath.Join(string(s), name) }

// remove is for files that do no harm if they stay.
func (s sidecar) remove(name string) { _ = os.Remove(s.path(name)) }

// save creates or replaces a file, wholly and durably or not at all.
func (s sidecar) save(name string, write func(io.Writer) error) error {
	if err := os.Mkdir(string(s), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	s.remove(partialName)
	file, err := os.OpenFile(s.path(partialName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer s.remove(partialName)
	buffer := bufio.NewWriter(file)
	if err := errors.Join(write(buffer), buffer.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(s.path(partialName), s.path(name)); err != nil {
		return err
	}
	dir, err := os.Open(string(s))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// census is what a census file's name says: the line that it belongs to, and
// the exact time that the line stands for.
type census struct {
	name  uint64
	level int
	clock int64
	unix  int64
}

func censusFor(l line, exact time.Time) census {
	return census{hashName(l.name), l.level, l.date.clock.Unix(), exact.Unix()}
}

func hashName(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

func (c census) fileName() string {
	return fmt.Sprintf(censusNameFormat, c.name, c.level, c.clock, c.unix)
}

// belongsTo goes by what the line means, since the stock dump formats every
// line anew when it changes one.
func (c census) belongsTo(l line) bool {
	return l.kind == entryLine && l.level == c.level &&
		(l.date.clock.Unix() == c.clock || l.date.exact.Unix() == c.unix) && hashName(l.name) == c.name
}

func (s sidecar) censuses() []census {
	entries, _ := os.ReadDir(string(s)) // without them the lines still stand
	var all []census
	for _, entry := range entries {
		var c census
		_, err := fmt.Sscanf(entry.Name(), censusNameFormat, &c.name, &c.level, &c.clock, &c.unix)
		if err == nil && c.fileName() == entry.Name() {
			all = append(all, c)
		}
	}
	return all
}

// censusOf finds a line's census. A crash can leave two; the earlier is safe.
func censusOf(l line, all []census) (best census, found bool) {
	for _, c := range all {
		if c.belongsTo(l) && (!found || c.unix < best.unix) {
			best, found = c, true
		}
	}
	return best, found
}
