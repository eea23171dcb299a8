package dumpdates

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/warmdump/warmdump/ufs/tape"
)

const (
	journalName = "journal"
	partialName = "partial"
	// A note's file name has the hash of the dump's name, its level, its wall-clock time and its Unix time.
	lineFormat = "%x_%d_%d_%d"
	// The archive's ID, the time that it was made and its rank follow, if they are known.
	originFormat = "_%x_%d_%d"
)

// sidecar is the directory beside a dumpdates file. The file's lock guards it.
type sidecar string

// sidecarOf returns the sidecar of the file at path, after following symlinks. The file need not exist.
func sidecarOf(path string) sidecar {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	return sidecar(path + ".warmdump")
}

func (s sidecar) path(name string) string { return filepath.Join(string(s), name) }

// remove ignores errors, so it is only for files that do no harm if they stay.
func (s sidecar) remove(name string) { _ = os.Remove(s.path(name)) }

// save creates or replaces a file atomically and durably.
func (s sidecar) save(name string, write func(io.Writer) error) error {
	if err := s.mkdir(); err != nil {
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
	return s.sync()
}

// touch creates an empty file durably. It needs no lock.
func (s sidecar) touch(name string) error {
	if err := s.mkdir(); err != nil {
		return err
	}
	if err := os.WriteFile(s.path(name), nil, 0o600); err != nil {
		return err
	}
	return s.sync()
}

func (s sidecar) mkdir() error {
	if err := os.Mkdir(string(s), 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (s sidecar) sync() error {
	dir, err := os.Open(string(s))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// noteKind says what a file in the sidecar stands for.
type noteKind string

const (
	// A census note holds the census of a recorded dump.
	censusNote noteKind = "census"
	// These two are empty files for a dump that may have published its archive but is not recorded. replacingNote means
	// that the dump was about to overwrite an older archive.
	unrecordedNote noteKind = "unrecorded"
	replacingNote  noteKind = "replacing"
)

// note is what the name of a file in the sidecar says about a dump: which line it belongs to, the exact time that the
// line stands for, and which archive it made.
type note struct {
	kind     noteKind
	nameHash uint64
	level    int
	clock    int64
	unix     int64
	// Origin is zero in notes that the first release of warmdump wrote.
	tape.Origin
}

func noteFor(kind noteKind, l line, e Entry) note {
	return note{kind, hashName(l.name), l.level, l.date.clock.Unix(), e.Date.Unix(), e.Origin}
}

func hashName(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

func (n note) fileName() string {
	name := fmt.Sprintf("%s_"+lineFormat, n.kind, n.nameHash, n.level, n.clock, n.unix)
	if n.Origin != (tape.Origin{}) {
		name += fmt.Sprintf(originFormat, n.ID, n.Made, n.Rank)
	}
	return name
}

// belongsTo reports whether the note is about a line. It compares the parsed fields and not the text, since the stock
// dump reformats every line when it changes one.
func (n note) belongsTo(l line) bool {
	return l.kind == entryLine && l.level == n.level &&
		(l.date.clock.Unix() == n.clock || l.date.exact.Unix() == n.unix) && hashName(l.name) == n.nameHash
}

func (s sidecar) notes() []note {
	entries, _ := os.ReadDir(string(s)) // The lines are usable without their notes.
	var all []note
	for _, entry := range entries {
		kind, rest, _ := strings.Cut(entry.Name(), "_")
		n := note{kind: noteKind(kind)}
		// The origin is optional, so the error is ignored. A name is valid if formatting the note reproduces it.
		_, _ = fmt.Sscanf(rest, lineFormat+originFormat, &n.nameHash, &n.level, &n.clock, &n.unix, &n.ID, &n.Made, &n.Rank)
		if n.fileName() == entry.Name() {
			all = append(all, n)
		}
	}
	return all
}

// censusOf finds a line's census. If a crash has left two, it takes the one with the earlier date, which is safe as a
// base. If their dates are equal it takes the later dump, which has published its archive.
func censusOf(l line, all []note) (best note, found bool) {
	for _, n := range all {
		if n.kind == censusNote && n.belongsTo(l) && (!found || cmp.Or(cmp.Compare(best.unix, n.unix), n.Compare(best.Origin)) > 0) {
			best, found = n, true
		}
	}
	return best, found
}
