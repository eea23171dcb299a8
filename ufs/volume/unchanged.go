package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/warmdump/warmdump/ufs"
)

// ErrNotAtRest means that an image, a snapshot or an unmounted device was written
// while it was read. Its writer need not keep to the order that a kernel does,
// so any file may have been given another's bytes.
var ErrNotAtRest = errors.New("the source changed while it was read")

// MayBeWritten reports whether a kernel may be writing to the volume: it is
// mounted read-write here, or is a device that looks mounted elsewhere. Read then
// checks each file again. Any other volume must hold still.
func (v *Volume) MayBeWritten() bool {
	return v.target.Writable || !v.Super.Clean && v.target.Source.IsDevice()
}

// noteImage remembers the image file's size and time for CheckImage. A snapshot's
// own times keep moving, since the kernel copies blocks into it.
func (v *Volume) noteImage() (err error) {
	if t := v.target; !v.MayBeWritten() && !t.Source.IsDevice() && !t.IsSnapshot() {
		v.image, err = t.Source.Stat()
	}
	return err
}

// CheckImage is the part of CheckAtRest that reads nothing, and so can be asked often.
func (v *Volume) CheckImage() error {
	if v.image == nil {
		return nil
	}
	now, err := v.target.Source.Stat()
	if err == nil && (now.Size() != v.image.Size() || !now.ModTime().Equal(v.image.ModTime())) {
		return fmt.Errorf("%w: the image file has been written to", ErrNotAtRest)
	}
	return err
}

// CheckAtRest returns ErrNotAtRest if a volume that must hold still has been
// written since Open. A new name, owner or mode for an image file is no change.
func (v *Volume) CheckAtRest(ctx context.Context) error {
	if v.MayBeWritten() {
		return nil
	}
	if err := v.CheckImage(); err != nil {
		return err
	}
	if !v.mayHaveChanged() && (v.fresh.now.Image != 0 || v.target.Source.IsDevice()) {
		return nil
	}
	if same, err := v.sameSuperblock(); err != nil {
		return fmt.Errorf("reading the superblock again: %w", err)
	} else if !same {
		return fmt.Errorf("%w: its superblock has been rewritten", ErrNotAtRest)
	}
	for f, err := range v.files(ctx, v.InUse, true) {
		if err != nil {
			return err
		}
		// A sector that has gone bad since the scan is no sign of a writer.
		if !v.asScanned(&f.Inode) && f.damage == nil && !v.Super.Volatile(&f.Inode) {
			return fmt.Errorf("%w: inode %d has been rewritten", ErrNotAtRest, f.Ino)
		}
	}
	return nil
}

func (v *Volume) sameSuperblock() (bool, error) {
	raw := make([]byte, len(v.Super.Raw))
	_, err := v.target.Source.ReadAt(raw, v.Super.Offset)
	return err == nil && bytes.Equal(raw, v.Super.Raw), err
}

func (v *Volume) asScanned(in *ufs.Inode) bool {
	return v.survey.scanned(in.Ino, v.Super.Digest(in.Raw, 0))
}

// ChangedSinceScan reads the chosen inodes from the source again, and yields those
// that are no longer as the scan saw them. One that has been freed has mode 0.
func (v *Volume) ChangedSinceScan(ctx context.Context, which ufs.Bitmap) iter.Seq2[*ufs.Inode, error] {
	return func(yield func(*ufs.Inode, error) bool) {
		for f, err := range v.files(ctx, which, true) {
			if err != nil {
				yield(nil, err)
				return
			}
			if !v.asScanned(&f.Inode) && !yield(&f.Inode, nil) {
				return
			}
		}
	}
}
