package dumpdates

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
)

// update is a change to the file. The journal holds it as JSON.
//
// The file is rewritten in place. Renaming a new file over it would lose the line of a stock dump that has the old file
// open and is waiting for its lock.
type update struct {
	Before, After []byte
}

func (u update) encode(w io.Writer) error { return json.NewEncoder(w).Encode(u) }

// padded returns the new contents, with newlines added up to the old length. That keeps the file valid between the write
// and the truncation.
func (u update) padded() []byte {
	return append(bytes.Clone(u.After), bytes.Repeat([]byte{'\n'}, max(0, len(u.Before)-len(u.After)))...)
}

type rewritable interface {
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// apply writes the new contents. If that fails, it tries to put the old contents back.
func (u update) apply(file rewritable) error {
	rewrite := func(content []byte, size int) error {
		if _, err := file.WriteAt(content, 0); err != nil {
			return err
		}
		return errors.Join(file.Truncate(int64(size)), file.Sync())
	}
	err := rewrite(u.padded(), len(u.After))
	if err != nil {
		_ = rewrite(u.Before, len(u.Before)) // If this fails too, the journal is still there.
	}
	return err
}

// couldHaveLeft reports whether a crash during this update could have left content in the file. It is false for the
// contents before the update, and for a later change by another program.
func (u update) couldHaveLeft(content []byte) bool {
	written := u.padded()
	if bytes.Equal(content, u.Before) || len(content) < min(len(u.Before), len(u.After)) || len(content) > len(written) {
		return false
	}
	for i, b := range content {
		var old byte // A file can grow before its new block is written, and then reads as zeros.
		if i < len(u.Before) {
			old = u.Before[i]
		}
		if b != written[i] && b != old {
			return false
		}
	}
	return true
}

// replayJournal returns the new contents from the journal if a crash has torn an update, and content itself otherwise.
func (s sidecar) replayJournal(content []byte) []byte {
	var u update
	journal, err := os.ReadFile(s.path(journalName))
	if err == nil && json.Unmarshal(journal, &u) == nil && u.couldHaveLeft(content) {
		return u.After
	}
	return content
}
