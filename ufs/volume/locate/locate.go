// Package locate turns an operand into an open UFS volume with a name, by way
// of fstab, the mount table, partition tables and snapshots.
package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/volume/partition"
)

// Request says which volume to open.
type Request struct {
	Operand   string // a device, an image file, a mount point or a name from fstab
	Partition string // a number, label or letter; may be empty if there is one volume
	Name      string // replaces the volume's own name
	Image     bool   // the operand is a file: do not look it up
	Snapshot  bool   // read a snapshot if the volume is mounted read-write
	Log       func(string)
}

// Target is an open volume.
type Target struct {
	Source *source.File    // the volume's bytes, or its snapshot's
	Super  *ufs.Superblock // as read from Source, after any sync

	Name       string // the key in dumpdates and the cache; it has no blanks
	Device     string // the path of the device or image
	Partition  string // empty for a bare volume
	MountPoint string // where it is mounted, or else where fstab would mount it

	Writable bool      // mounted read-write here, and Source is no snapshot
	Taken    time.Time // now if Writable, or the snapshot's time; otherwise zero

	place  place
	mounts []mount
}

// Open finds and opens the volume. It syncs one that is mounted read-write.
func Open(ctx context.Context, r Request) (*Target, error) {
	if r.Log == nil {
		r.Log = func(string) {}
	}
	mounts, err := mountTable()
	if err != nil {
		return nil, err
	}
	t := &Target{mounts: mounts}
	if t.Device, t.MountPoint, err = resolve(r, mounts); err != nil {
		return nil, err
	}

	var syncedAt time.Time
	if slices.ContainsFunc(mounts, func(m mount) bool { return !m.readOnly && m.isOn(t.Device) }) {
		syncedAt = time.Now()
		syscall.Sync()
	}
	found, err := t.open(t.Device, r.Partition)
	if err != nil {
		return nil, err
	}
	t.place = place{t.Device, found.Offset}
	if found.ID != partition.WholeDisk {
		t.Partition = found.ID
	}
	t.Name = cmp.Or(escapeBlanks(r.Name), Name(t.Device, t.Partition))

	m, mounted := t.mount()
	if mounted {
		t.MountPoint = m.point
	}
	switch {
	case !mounted && r.Snapshot:
		r.Log("WARNING: Cannot use -L on an unmounted filesystem.")
	case mounted && m.readOnly && r.Snapshot:
		r.Log("WARNING: -L ignored for read-only filesystem.")
	case !mounted || m.readOnly:
	case r.Snapshot && canSnapshot(m.point, r.Log):
		_ = t.Close()
		if err := t.openSnapshot(ctx); err != nil {
			return nil, err
		}
	default:
		if !r.Snapshot {
			r.Log("WARNING: should use -L when dumping live read-write filesystems!")
		}
		t.Writable, t.Taken = true, syncedAt
	}
	return t, nil
}

// open sets Source and Super.
func (t *Target) open(path, choice string) (partition.Volume, error) {
	file, err := source.Open(path)
	if err != nil {
		return partition.Volume{}, fileError(path, err)
	}
	found, err := partition.Find(file, file.Size(), path, choice)
	if err != nil {
		_ = file.Close()
		return found, err
	}
	t.Source, t.Super = file.Section(found.Offset, found.Length), found.Super
	return found, nil
}

// mount returns where the volume is mounted, read-write for preference.
func (t *Target) mount() (found mount, ok bool) {
	for _, m := range t.mounts {
		if m.shows(t.place) && (!ok || found.readOnly && !m.readOnly) {
			found, ok = m, true
		}
	}
	return found, ok
}

// IsSnapshot reports whether Source is a snapshot file.
func (t *Target) IsSnapshot() bool { return !t.Writable && !t.Taken.IsZero() || t.Source.IsSnapshot() }

// Close closes the source, which frees a snapshot.
func (t *Target) Close() error { return t.Source.Close() }

// Name returns the name that the volume in a partition of a device or image
// has by default. The partition is empty for a bare volume.
func Name(path, partition string) string {
	if partition != "" {
		path += ":" + partition
	}
	return escapeBlanks(path)
}

// fileError names the file once, safely, and then the cause.
func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", display.Text(path), err)
}
