package locate

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume/backing"
)

// mount is a line of the mount table.
type mount struct {
	device, point, kind string
	readOnly            bool
	subtree             bool    // subtree marks a bind mount of a directory below the volume's root.
	beneath             []place // beneath holds the device's places on its disk and in its image file.
}

// A place is the file or device, and the offset in it, at which a volume starts.
type place struct {
	path   string
	offset int64
}

// mountTable lists the mounts in order, so a later mount hides an earlier one on the same directory.
// $WARMDUMP_MTAB names a file in fstab's format to use instead of the kernel's table.
func mountTable() ([]mount, error) {
	path := os.Getenv("WARMDUMP_MTAB")
	if path == "" {
		return systemMounts()
	}
	entries, err := readFstab(path)
	var mounts []mount
	for _, e := range entries {
		mounts = append(mounts, mount{device: e.Device, point: e.MountPoint, kind: e.Type, readOnly: e.has("ro")})
	}
	return mounts, err
}

// places lists where a mounted UFS volume can be read.
func (m mount) places() []place {
	if !isUFS(m.kind) {
		return nil
	}
	return append([]place{{path: m.device}}, m.beneath...)
}

// isOn reports whether the mounted volume lies anywhere on the device or image at path.
func (m mount) isOn(path string) bool {
	return slices.ContainsFunc(m.places(), func(p place) bool { return backing.SameFile(p.path, path) })
}

// startsAt reports whether the mounted volume is the one at the given place.
func (m mount) startsAt(at place) bool {
	return slices.ContainsFunc(m.places(), func(p place) bool { return p.offset == at.offset && backing.SameFile(p.path, at.path) })
}

// mountHolding returns the mount that contains path, which must be absolute and free of symbolic links.
func mountHolding(path string, mounts []mount) (found mount, ok bool) {
	for _, m := range mounts {
		inside := strings.HasPrefix(path+"/", strings.TrimSuffix(m.point, "/")+"/")
		if inside && len(m.point) >= len(found.point) {
			found, ok = m, true
		}
	}
	return found, ok
}

// Holds reports whether dir, or the place where it would be made, is on this volume.
func (t *Target) Holds(dir string) bool {
	real, err := backing.RealPath(dir)
	if err != nil {
		parent := filepath.Dir(dir)
		return parent != dir && t.Holds(parent)
	}
	m, ok := mountHolding(real, t.mounts)
	return ok && isUFS(m.kind) && (m.startsAt(t.place) || t.isAlias(m.device))
}

// isAlias reports whether device is the volume's device under another name, as /dev/gpt/root can be /dev/ada0p2.
// Such names have different device numbers, so it compares their current superblocks. An older copy of the
// volume has a different superblock.
func (t *Target) isAlias(device string) bool {
	if info, err := os.Stat(t.Device); err != nil || info.Mode().IsRegular() {
		return false
	}
	theirs := superblockAt(place{path: device})
	return theirs != nil && bytes.Equal(theirs, superblockAt(t.place))
}

func superblockAt(p place) []byte {
	file, err := source.Open(p.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	volume := file.Section(p.offset, file.Size()-p.offset)
	super, err := ufs.ReadSuperblock(volume, volume.Size())
	if err != nil {
		return nil
	}
	return super.Raw
}
