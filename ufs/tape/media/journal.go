package media

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/warmdump/warmdump/ufs/display"
)

// No system call renames several files at once. So each file that is replaced first
// gets a second, hidden name, and a journal lists those names. Until the journal says
// that all new files are in place, any failure puts the old ones back: at once, or
// after a kill when the next dump finds the journal.
//
// A journal is one of these bytes, and then a list of changes in Go's gob encoding.
const (
	stateUndo byte = 'u'
	stateKeep byte = 'k'
)

// change is what happens to one name. The journal has its paths from its own directory.
type change struct {
	Path string
	// Old is the hidden name of what Path held, if anything.
	Old string
	// New is the fingerprint of the file that takes the name, if one does.
	New string

	staged *stagedFile
	target target
}

type journal struct {
	file    *os.File
	changes []change
}

// fingerprint tells one file at path from the next. It is empty if there is none.
func fingerprint(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
}

// rebased returns the changes with each path converted.
func rebased(changes []change, convert func(string) string) (converted []change) {
	for _, c := range changes {
		if c.Path = convert(c.Path); c.Old != "" {
			c.Old = convert(c.Old)
		}
		converted = append(converted, c)
	}
	return converted
}

// beginJournal writes a journal beside a file.
func beginJournal(beside string, changes []change) (*journal, error) {
	content := bytes.NewBuffer([]byte{stateUndo})
	err := gob.NewEncoder(content).Encode(rebased(changes, func(path string) string {
		relative, _ := filepath.Rel(filepath.Dir(beside), path) // both are absolute
		return relative
	}))
	if err != nil {
		return nil, err
	}
	file, err := createHidden(beside, journalFile)
	if err != nil {
		return nil, err
	}
	if _, err = file.Write(content.Bytes()); err == nil {
		err = file.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()), file.Close())
	}
	return &journal{file, changes}, nil
}

func (j *journal) setState(state byte) error {
	if _, err := j.file.WriteAt([]byte{state}, 0); err != nil {
		return err
	}
	return j.file.Sync()
}

func (j *journal) syncDirs() error {
	synced := map[string]bool{}
	for _, c := range j.changes {
		if dir := filepath.Dir(c.Path); !synced[dir] {
			if err := syncDirOf(c.Path); err != nil {
				return err
			}
			synced[dir] = true
		}
	}
	return nil
}

// apply puts the new files in place.
func (j *journal) apply() error {
	for _, c := range j.changes {
		// With a link the name is never missing, but not every file system has links.
		if c.Old != "" && (c.staged == nil || os.Link(c.Path, c.Old) != nil) {
			if err := os.Rename(c.Path, c.Old); err != nil {
				return c.target.wrap(err)
			}
		}
	}
	if err := j.syncDirs(); err != nil {
		return err
	}
	for _, c := range j.changes {
		if c.staged != nil {
			if err := os.Rename(c.staged.Name(), c.Path); err != nil {
				return c.target.wrap(err)
			}
		}
	}
	if err := j.syncDirs(); err != nil {
		return err
	}
	return j.setState(stateKeep)
}

// undo gives each name back what it held, and ends the journal. A name that has
// been given to yet another file is left alone, and so is its old file.
func (j *journal) undo() error {
	_ = j.setState(stateUndo) // only for a kill from here on
	var failed error
	for _, c := range j.changes {
		now, old := fingerprint(c.Path), fingerprint(c.Old)
		switch {
		case c.Old == "" && now == c.New:
			failed = errors.Join(failed, os.Remove(c.Path))
		case old == "":
		case now == "" || now == c.New || now == old:
			// Renaming one link over another of the same file does nothing.
			if err := os.Rename(c.Old, c.Path); err != nil {
				failed = errors.Join(failed, err)
			} else {
				_ = os.Remove(c.Old)
			}
		}
	}
	if err := errors.Join(failed, j.syncDirs()); err != nil {
		return err
	}
	return os.Remove(j.file.Name())
}

// finish removes the old files, and ends the journal.
func (j *journal) finish() error {
	for _, c := range j.changes {
		if err := os.Remove(c.Old); c.Old != "" && err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Remove(j.file.Name())
}

// recoverJournal ends the journal of a dump that was killed.
func recoverJournal(file *os.File, log func(string)) error {
	var state [1]byte
	var changes []change
	if _, err := file.Read(state[:]); err != nil || gob.NewDecoder(file).Decode(&changes) != nil || len(changes) == 0 {
		return os.Remove(file.Name()) // nothing is changed before the journal is whole
	}
	j := &journal{file, rebased(changes, func(path string) string { return filepath.Join(filepath.Dir(file.Name()), path) })}
	if state[0] == stateKeep {
		return j.finish()
	}
	log("A dump was killed as it replaced " + display.Text(j.changes[0].Path) + "; putting back what was there")
	return j.undo()
}
