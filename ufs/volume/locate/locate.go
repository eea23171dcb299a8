// Package locate turns an operand into an open UFS volume with a name, by way
// of fstab, the mount table, partition tables and snapshots.
package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	Operand   string // Operand is a device, an image file, a mount point or a name from fstab.
	Partition string // Partition is a number, label or letter. It may be empty if there is only one volume.
	Name      string // Name, if set, replaces the volume's default name.
	Image     bool   // Image says that the operand is a file, which is not looked up in fstab or the mount table.
	Snapshot  bool   // Snapshot asks to read a snapshot if the volume is mounted read-write.
	Log       func(string)
}

// Source is a source that lies in this host's file system.
type Source interface {
	source.Source
	io.Closer
	Stat() (fs.FileInfo, error)
	IsDevice() bool
	IsSnapshot() bool
}

// Target is an open volume.
type Target struct {
	Source Source          // Source reads the volume or its snapshot.
	Super  *ufs.Superblock // Super was read from Source, after any sync.

	Name       string // Name is the volume's key in dumpdates and in the cache. It has no blanks.
	Device     string // Device is the path of the device or image.
	Partition  string // Partition is empty for a bare volume.
	MountPoint string // MountPoint is where the volume is mounted, or else where fstab would mount it.

	Writable bool      // Writable means that the volume is mounted read-write here, and Source is not a snapshot.
	Taken    time.Time // Taken is the time of the sync if Writable, the time of a snapshot made by Open, or zero.

	place  place
	mounts []mount
}

// Open finds and opens the volume. If it is mounted read-write, Open first calls sync(2).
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

// mount returns a mount of the volume. It prefers one that is read-write.
func (t *Target) mount() (found mount, ok bool) {
	for _, m := range t.mounts {
		if m.startsAt(t.place) && (!ok || found.readOnly && !m.readOnly) {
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

// fileError returns err with the escaped path in front. It unwraps a PathError, so that the path appears only once.
func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", display.Text(path), err)
}
