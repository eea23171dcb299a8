package locate

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs"
)

// mount is a line of the mount table.
type mount struct {
	device, point, kind string
	readOnly            bool
	subtree             bool    // a bind mount of a directory below the volume's root
	beneath             []place // where the device's bytes come from: its disk, its image file
}

// place is where a volume starts.
type place struct {
	path   string
	offset int64
}

// mountTable lists the mounts, the later ones covering the earlier.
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

func (m mount) isOn(path string) bool {
	return slices.ContainsFunc(m.places(), func(p place) bool { return sameFile(p.path, path) })
}

func (m mount) shows(at place) bool {
	return slices.ContainsFunc(m.places(), func(p place) bool { return p.offset == at.offset && sameFile(p.path, at.path) })
}

// sameFile also knows two nodes of one device.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return false
	}
	if kind := infoA.Mode().Type(); kind&fs.ModeDevice != 0 && kind == infoB.Mode().Type() {
		return infoA.Sys().(*syscall.Stat_t).Rdev == infoB.Sys().(*syscall.Stat_t).Rdev
	}
	return os.SameFile(infoA, infoB)
}

// mountHolding returns the mount that a real path lies on.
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
	real, err := realPath(dir)
	if err != nil {
		parent := filepath.Dir(dir)
		return parent != dir && t.Holds(parent)
	}
	m, ok := mountHolding(real, t.mounts)
	return ok && isUFS(m.kind) && (m.shows(t.place) || t.isAlias(m.device))
}

// isAlias reports whether device is the volume's device under another name, as
// /dev/gpt/root is /dev/ada0p2. Such names have their own device numbers, but
// show the same superblock at the same moment, which an older copy does not.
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
