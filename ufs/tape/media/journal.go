package media

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/display"
)

// No system call renames several files at once. So each file that is replaced first gets a second, hidden name, and a
// journal lists those names. Until the journal says that all new files are in place, any failure puts the old ones
// back. If the dump is killed, the next dump finds the journal and does so.
//
// A journal consists of one of these state bytes, followed by a list of changes in Go's gob encoding.
const (
	stateUndo byte = 'u'
	stateKeep byte = 'k'
)

// change is what publishing does to one name. On disk, its paths are relative to the journal's directory.
type change struct {
	Path string
	// Old is the hidden name for the file that was at Path. It is empty if there was none.
	Old string
	// New is the fingerprint of the file that moves to Path. It is empty if the old file is only removed.
	New string

	staged *stagedFile
	target target
}

type journal struct {
	file    *os.File
	changes []change
}

// fingerprint identifies the file at path by its size and modification time. It is empty if there is no file.
func fingerprint(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
}

// rebased returns a copy of the changes in which each path is converted.
func rebased(changes []change, convert func(string) string) (converted []change) {
	for _, c := range changes {
		if c.Path = convert(c.Path); c.Old != "" {
			c.Old = convert(c.Old)
		}
		converted = append(converted, c)
	}
	return converted
}

// beginJournal writes and syncs a journal in the directory of the file beside. The journal stays open and locked.
func beginJournal(beside string, changes []change) (*journal, error) {
	content := bytes.NewBuffer([]byte{stateUndo})
	err := gob.NewEncoder(content).Encode(rebased(changes, func(path string) string {
		relative, _ := filepath.Rel(filepath.Dir(beside), path) // This cannot fail, since both paths are absolute.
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

// syncDirs makes the changed names durable.
func (j *journal) syncDirs() error {
	synced := map[string]bool{}
	for _, c := range j.changes {
		if dir := filepath.Dir(c.Path); !synced[dir] {
			if err := syncDir(dir); err != nil {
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
		// A hard link is preferred because Path then never disappears, but not every file system has links.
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

// undo puts the old files back and removes the journal. If some third file has taken a name in the meantime, both that
// file and the hidden old file are left alone.
func (j *journal) undo() error {
	_ = j.setState(stateUndo) // The state matters only if the dump is killed during the undo.
	var failed error
	for _, c := range j.changes {
		now, old := fingerprint(c.Path), fingerprint(c.Old)
		switch {
		case c.Old == "" && now == c.New:
			failed = errors.Join(failed, os.Remove(c.Path))
		case old == "":
		case now == "" || now == c.New || now == old:
			// If both names are links to one file, the rename does nothing, and the hidden name must be removed.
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

// finish removes the old files and the journal.
func (j *journal) finish() error {
	for _, c := range j.changes {
		if err := os.Remove(c.Old); c.Old != "" && err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Remove(j.file.Name())
}

// recoverJournal undoes or finishes the changes in the journal of a dump that was killed.
func recoverJournal(file *os.File, log func(string)) error {
	content, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	var changes []change
	if len(content) == 0 || gob.NewDecoder(bytes.NewReader(content[1:])).Decode(&changes) != nil || len(changes) == 0 {
		return os.Remove(file.Name()) // The journal is incomplete, so the dump had not changed anything.
	}
	j := &journal{file, rebased(changes, func(path string) string { return filepath.Join(filepath.Dir(file.Name()), path) })}
	if content[0] == stateKeep {
		return j.finish()
	}
	log("A dump was killed as it replaced " + display.Text(j.changes[0].Path) + "; putting back what was there")
	return j.undo()
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	// A write-only directory cannot be opened, and some network file systems can sync only files.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
