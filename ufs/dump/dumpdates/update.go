package dumpdates

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
)

// update is a change to the file, and its record in the journal.
//
// It is made in place. Renaming a new file over the old would lose the line of
// a stock dump that has the old one open and is waiting for its lock.
type update struct {
	Before, After []byte
}

func (u update) encode(w io.Writer) error { return json.NewEncoder(w).Encode(u) }

// padded covers the old tail with blank lines, so that the file is sound
// between the write and the truncation.
func (u update) padded() []byte {
	return append(bytes.Clone(u.After), bytes.Repeat([]byte{'\n'}, max(0, len(u.Before)-len(u.After)))...)
}

type rewritable interface {
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// apply makes the change, or puts the old contents back.
func (u update) apply(file rewritable) error {
	rewrite := func(content []byte, size int) error {
		if _, err := file.WriteAt(content, 0); err != nil {
			return err
		}
		return errors.Join(file.Truncate(int64(size)), file.Sync())
	}
	err := rewrite(u.padded(), len(u.After))
	if err != nil {
		_ = rewrite(u.Before, len(u.Before)) // failing this too, the journal remains
	}
	return err
}

// tore reports whether content is what a crash in this update could leave, as
// opposed to the file before it or someone's later change.
func (u update) tore(content []byte) bool {
	written := u.padded()
	if bytes.Equal(content, u.Before) || len(content) < min(len(u.Before), len(u.After)) || len(content) > len(written) {
		return false
	}
	for i, b := range content {
		var old byte // a file can grow before its new block is written
		if i < len(u.Before) {
			old = u.Before[i]
		}
		if b != written[i] && b != old {
			return false
		}
	}
	return true
}

// mend completes an update that a crash cut short.
func (s sidecar) mend(content []byte) []byte {
	var u update
	journal, err := os.ReadFile(s.path(journalName))
	if err == nil && json.Unmarshal(journal, &u) == nil && u.tore(content) {
		return u.After
	}
	return content
}
