package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// ErrNotAtRest means that an image, a snapshot or an unmounted device was written
// while it was read. Its writer need not order its writes as a kernel does, so any
// file may have been given another file's bytes.
var ErrNotAtRest = errors.New("the source changed while it was read")

// Monitor compares the source with what the scan saw.
type Monitor struct {
	v      *Volume
	target *locate.Target
	// image describes the image file before the scan. It is nil if its timestamps would prove nothing.
	image fs.FileInfo
}

func newMonitor(v *Volume, t *locate.Target) (m *Monitor, err error) {
	m = &Monitor{v: v, target: t}
	// A snapshot's timestamps keep changing, because the kernel copies blocks into it.
	if !v.Source.MayBeWritten() && !v.Source.Device && !t.IsSnapshot() {
		m.image, err = t.Source.Stat()
	}
	return m, err
}

// CheckImage is the part of CheckAtRest that reads nothing, and so can be called often.
func (m *Monitor) CheckImage() error {
	if m.image == nil {
		return nil
	}
	now, err := m.target.Source.Stat()
	if err == nil && (now.Size() != m.image.Size() || !now.ModTime().Equal(m.image.ModTime())) {
		return fmt.Errorf("%w: the image file has been written to", ErrNotAtRest)
	}
	return err
}

// CheckAtRest returns ErrNotAtRest if a volume that must not change has been written
// since Open. A new name, owner or mode for an image file does not count.
func (m *Monitor) CheckAtRest(ctx context.Context) error {
	v := m.v
	if v.Source.MayBeWritten() {
		return nil
	}
	if err := m.CheckImage(); err != nil {
		return err
	}
	if !m.mayHaveChanged(ctx) && (v.Source.Image != 0 || v.Source.Device) {
		return nil
	}
	if same, err := m.sameSuperblock(ctx); err != nil {
		return fmt.Errorf("reading the superblock again: %w", err)
	} else if !same {
		return fmt.Errorf("%w: its superblock has been rewritten", ErrNotAtRest)
	}
	for f, err := range v.table.read(ctx, v.InUse, true) {
		if err != nil {
			return err
		}
		// A sector that has gone bad since the scan is no sign of a writer.
		if !m.asScanned(f.Ino, f.Raw) && f.damage == nil && !v.Super.KernelWritten(&f.Inode) {
			return fmt.Errorf("%w: inode %d has been rewritten", ErrNotAtRest, f.Ino)
		}
	}
	return nil
}

// ChangedSinceScan reads the chosen inodes from the source again, and yields those
// that are no longer as the scan saw them. One that has been freed has mode 0.
func (m *Monitor) ChangedSinceScan(ctx context.Context, which ufs.Bitmap) iter.Seq2[*ufs.Inode, error] {
	return inodesWhere(m.v.table.read(ctx, which, true), func(in *ufs.Inode) bool { return !m.asScanned(in.Ino, in.Raw) })
}

func (m *Monitor) asScanned(ino ufs.Ino, raw []byte) bool {
	rank, ok := m.v.ranks.Of(ino)
	return ok && m.v.digests.At(rank) == uint32(m.v.Super.Digest(raw, 0))
}

// isScannedVersion reports whether a cached version belongs to an inode as the scan saw it.
func (m *Monitor) isScannedVersion(ino, version uint64) bool {
	rank, ok := m.v.ranks.Of(ufs.Ino(ino))
	return ok && m.v.decision.Describes(version, m.v.digests.At(rank))
}

// confirm keeps the pieces of a file out of the cache if its inode has changed since they
// were read. By rule 3, their blocks may have passed to another file in between.
func (m *Monitor) confirm(ctx context.Context, keys []tier.Key, versions []uint64, keep []bool) {
	if !m.mayHaveChanged(ctx) {
		return
	}
	v, data := m.v, make([]byte, pageBytes)
	var p page
	var err error
	for i, key := range keys {
		ino := ufs.Ino(key.Object)
		if !p.has(ino) {
			p = v.table.pageOf(ino)
			e := v.table.extent(p)
			err = v.cached.ReadSource(ctx, data[:e.Length], e.Offset)
		}
		keep[i] = err == nil && v.decision.Describes(versions[i], uint32(v.Super.Digest(v.table.raw(p, data, ino), 0)))
	}
}

// mayHaveChanged reports whether anything could have been written since Open.
func (m *Monitor) mayHaveChanged(ctx context.Context) bool {
	return m.v.Source.Live() || m.sourceDiffers(ctx)
}

// sourceDiffers takes a superblock that cannot be read for one that has changed.
func (m *Monitor) sourceDiffers(ctx context.Context) bool {
	if id := m.v.Source.Image; id != 0 {
		return !m.target.Source.HasIdentity(id)
	}
	same, _ := m.sameSuperblock(ctx)
	return !same
}

func (m *Monitor) sameSuperblock(ctx context.Context) (bool, error) {
	super := m.v.Super
	raw := make([]byte, len(super.Raw))
	err := m.v.cached.ReadSource(ctx, raw, super.Offset)
	return err == nil && bytes.Equal(raw, super.Raw), err
}
