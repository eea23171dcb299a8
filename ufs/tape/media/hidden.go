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
)

// A dump keeps hidden files beside its archive, named .NAME.warmdump-KIND-RANDOM@HOST.
// It holds a lock on each but the old ones, so one that nobody has locked was left
// by a dump that was killed.
type hiddenKind string

const (
	partialFile hiddenKind = "partial" // a volume that is being written
	oldFile     hiddenKind = "old"     // what a name held, until the new archive is safe
	journalFile hiddenKind = "journal" // how to get the old files back
	lockFile    hiddenKind = "lock"    // held while publishing; named by the user, not at random
)

const (
	// A lock taken over NFS may not be seen from another host, so that host's files
	// are left alone until they have not been written for this long.
	foreignPatience = 24 * time.Hour
	// A dump holds the lock for a few renames only.
	lockPatience = time.Minute
)

var hiddenFile = regexp.MustCompile(`(?s)^\..*\.warmdump-(partial|journal|lock)-[0-9A-Z]+(@[0-9a-f]{8})?$`)

// hiddenName returns a name beside path, short enough for any file system.
func hiddenName(path string, kind hiddenKind, tag string) string {
	dir, base := filepath.Split(path)
	return fmt.Sprintf("%s.%s.warmdump-%s-%s", dir, strings.ToValidUTF8(base[:min(len(base), 200)], ""), kind, tag)
}

func uniqueHiddenName(path string, kind hiddenKind) string {
	return hiddenName(path, kind, rand.Text()[:10]+hostTag())
}

func hostTag() string {
	host, _ := os.Hostname() // hosts without a name share a tag
	return fmt.Sprintf("@%08x", crc32.ChecksumIEEE([]byte(host)))
}

// errLocked means that another process has a file locked, or has just removed it.
var errLocked = errors.New("another dump keeps it locked")

// openLocked opens a file and takes its lock. Where the file system has no locks,
// it gives the file and false.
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
	// Another dump can take the file for abandoned in the moment before it is locked.
	for range 10 {
		if f, _, err = openLocked(uniqueHiddenName(path, kind), os.O_CREATE|os.O_EXCL); !errors.Is(err, errLocked) {
			break
		}
	}
	return f, err
}

// lockName keeps this user's other dumps from publishing under a name.
func lockName(ctx context.Context, path string) (unlock func(), _ error) {
	name := hiddenName(path, lockFile, fmt.Sprint(os.Geteuid()))
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(2 * time.Millisecond) {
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

// clearAbandoned cleans up after the dumps to a directory that were killed.
func clearAbandoned(dir string, log func(string)) {
	entries, _ := os.ReadDir(dir) // a drop box cannot be read, and then cannot be cleaned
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
		case host != "" && host != hostTag() && time.Since(info.ModTime()) < foreignPatience:
		case hiddenKind(match[1]) != journalFile:
			_ = os.Remove(f.Name())
		case int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid(): // another's journal could name any file
			if err := recoverJournal(f, log); err != nil {
				log("WARNING: cannot clean up after a dump that was killed: " + display.Text(err.Error()))
			}
		}
		_ = f.Close()
	}
}
