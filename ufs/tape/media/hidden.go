package media

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/tape"
)

// hiddenKind is the purpose of a hidden file that a dump keeps beside its archive. Such a file is named
// .NAME.warmdump-KIND-RANDOM@HOST. A running dump holds a lock on each of them except for oldFile, so an unlocked one
// was left by a dump that was killed.
type hiddenKind string

const (
	partialFile hiddenKind = "partial" // A partial file is a volume that is being written.
	oldFile     hiddenKind = "old"     // An old file is kept until the archive that replaces it is safe.
	journalFile hiddenKind = "journal" // A journal says how to put the old files back.
	lockFile    hiddenKind = "lock"    // A lock file is held while publishing. Its name ends with the user ID.
)

const (
	// A lock taken over NFS may not be visible from another host. The files of other hosts are therefore left alone
	// until they have not been written for this long.
	otherHostGrace = 24 * time.Hour
	// lockTimeout is ample, since a dump holds the lock on a name for only a few renames.
	lockTimeout = time.Minute
)

var hiddenFile = regexp.MustCompile(`(?s)^\..*\.warmdump-(partial|journal|lock)-[0-9A-Z]+(@[0-9a-f]{8})?$`)

// hiddenName returns a hidden name in the directory of path. The name is short enough for any file system.
func hiddenName(path string, kind hiddenKind, tag string) string {
	dir, base := filepath.Split(path)
	return fmt.Sprintf("%s.%s.warmdump-%s-%s", dir, strings.ToValidUTF8(base[:min(len(base), 200)], ""), kind, tag)
}

func uniqueHiddenName(path string, kind hiddenKind) string {
	return hiddenName(path, kind, rand.Text()[:10]+hostTag())
}

func hostTag() string {
	host, _ := os.Hostname() // Hosts without a name share a tag.
	return fmt.Sprintf("@%08x", crc32.ChecksumIEEE([]byte(host)))
}

// errLocked means that another process has a file locked, or has just removed it.
var errLocked = errors.New("another dump keeps it locked")

// openLocked opens a file and takes its lock without waiting. On a file system without locks it returns the file
// unlocked.
func openLocked(path string, flags int) (_ *os.File, locked bool, _ error) {
	f, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK|flags, 0o600)
	if err != nil {
		return nil, false, err
	}
	lockErr := control(f, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
	opened, _ := f.Stat()
	named, _ := os.Lstat(path)
	if errors.Is(lockErr, unix.EWOULDBLOCK) || lockErr == nil && !os.SameFile(opened, named) {
		return nil, false, errors.Join(errLocked, f.Close())
	}
	return f, lockErr == nil, nil
}

// createHidden makes a new file beside path, and locks it.
func createHidden(path string, kind hiddenKind) (f *os.File, err error) {
	// Another dump may remove the file as abandoned in the moment before it is locked, so this tries again.
	for range 10 {
		if f, _, err = openLocked(uniqueHiddenName(path, kind), os.O_CREATE|os.O_EXCL); !errors.Is(err, errLocked) {
			break
		}
	}
	return f, err
}

// lockName keeps this user's other dumps from publishing under a name, until unlock is called.
func lockName(ctx context.Context, path string) (unlock func(), _ error) {
	name := hiddenName(path, lockFile, fmt.Sprint(os.Geteuid()))
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(2 * time.Millisecond) {
		f, _, err := openLocked(name, os.O_CREATE)
		switch {
		case err == nil:
			return func() { _, _ = os.Remove(name), f.Close() }, nil
		case !errors.Is(err, errLocked) || time.Now().After(deadline):
			return nil, err
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		}
	}
}

// clearAbandoned removes the hidden files that killed dumps have left in a directory, and recovers their journals.
func clearAbandoned(dir string, log func(string)) {
	entries, _ := os.ReadDir(dir) // A write-only directory cannot be listed, so it is not cleaned.
	for _, entry := range entries {
		match := hiddenFile.FindStringSubmatch(entry.Name())
		if match == nil || !entry.Type().IsRegular() {
			continue
		}
		f, locked, err := openLocked(filepath.Join(dir, entry.Name()), 0)
		if err != nil {
			continue
		}
		info, err := f.Stat()
		switch host := match[2]; {
		case err != nil || !locked:
		case host != "" && host != hostTag() && time.Since(info.ModTime()) < otherHostGrace:
		case hiddenKind(match[1]) != journalFile:
			_ = os.Remove(f.Name())
		case int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid(): // Another user's journal could name any file.
			if err := recoverJournal(f, log); err != nil {
				log("WARNING: cannot clean up after a dump that was killed: " + display.Text(err.Error()))
			}
		}
		_ = f.Close()
	}
}

// stagedFile is a volume that is written under a hidden name. It stays open and locked until it is published, so that
// other dumps do not mistake it for the leftover of a killed dump.
type stagedFile struct {
	*file
	target     target
	compressed bool
}

func (f *stagedFile) finish() error {
	// A disk that filled up may have taken part of a record.
	if part := f.to % tape.RecordSize; !f.compressed && part != 0 {
		if err := f.Truncate(f.to - part); err != nil {
			return err
		}
	}
	return f.sync()
}

// abort closes the file and removes its hidden name. A published file no longer has that name, so it stays.
func (f *stagedFile) abort() {
	_ = os.Remove(f.Name())
	_ = f.Close()
}
