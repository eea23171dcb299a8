package locate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/volume/backing"
)

// resolve returns the absolute path of the device or image that the operand
// means, and its mount point if fstab gives one.
func resolve(r Request, mounts []mount) (device, point string, err error) {
	if r.Operand == "" {
		return "", "", errors.New("the source's name is empty")
	}
	path, err := filepath.Abs(r.Operand)
	if err != nil {
		return "", "", fileError(r.Operand, err)
	}
	info, statErr := os.Stat(r.Operand)
	if statErr == nil && !backing.SameFile(r.Operand, path) {
		// Abs removes ".." by editing the text, which gives the wrong file after a symbolic link.
		if path, err = backing.RealPath(r.Operand); err != nil {
			return "", "", fileError(r.Operand, err)
		}
	}
	isFile := statErr == nil && info.Mode().IsRegular()
	if !r.Image && !isFile {
		entries, err := Fstab()
		if err != nil {
			r.Log("WARNING: " + err.Error())
		}
		for _, e := range entries {
			if e.Dumpable() && e.matches(r.Operand) {
				return fstabDevice(e, mounts, r.Log), e.MountPoint, nil
			}
		}
	}
	switch {
	case statErr != nil:
		return "", "", fileError(r.Operand, statErr)
	case !info.IsDir():
		return rawDevice(path), "", nil
	case r.Image:
		return "", "", fileError(r.Operand, errors.New("a directory, not an image file"))
	}
	m, err := mountedAt(path, mounts)
	if err != nil {
		return "", "", fileError(r.Operand, err)
	}
	return m.device, m.point, nil
}

// mountedAt returns the UFS mount whose root is dir.
func mountedAt(dir string, mounts []mount) (mount, error) {
	dir, err := backing.RealPath(dir)
	if err != nil {
		return mount{}, err
	}
	m, ok := mountHolding(dir, mounts)
	switch {
	case !ok || m.point != dir || m.subtree:
		return m, errors.New("a directory, but not the mount point of a volume")
	case !isUFS(m.kind):
		return m, fmt.Errorf("its file system is %s, not UFS", display.Text(m.kind))
	}
	return m, nil
}

// matches reports whether the operand names the entry's device or mount point. A leading "/" or "/dev/" is optional.
func (e FstabEntry) matches(operand string) bool {
	operand = filepath.Clean(operand)
	if operand == e.Device {
		return true
	}
	if operand == "." || operand == ".." || strings.HasPrefix(operand, "../") {
		return false
	}
	rooted := filepath.Join("/", operand)
	for _, device := range []string{e.Device, rawDevice(e.Device)} {
		if device == rooted || device == "/dev/"+operand {
			return true
		}
	}
	return filepath.Clean(e.MountPoint) == rooted
}

// fstabDevice returns the entry's device. If fstab gives a label or a disk UID, the device comes from the mount table.
func fstabDevice(e FstabEntry, mounts []mount, log func(string)) string {
	device := rawDevice(e.Device)
	m, err := mountedAt(e.MountPoint, mounts)
	switch {
	case err != nil:
	case !filepath.IsAbs(device):
		return m.device
	case !m.isOn(device):
		log(display.Text(fmt.Sprintf("WARNING: reading %s, as fstab says, but %s is mounted on %s", device, m.device, m.point)))
	}
	return device
}

// rawDevice maps a block device to its character device on the systems that refuse to open
// a mounted block device. It returns any other path unchanged.
func rawDevice(path string) string {
	if runtime.GOOS != "netbsd" && runtime.GOOS != "openbsd" {
		return path
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Type() != fs.ModeDevice {
		return path
	}
	return filepath.Join(filepath.Dir(path), "r"+filepath.Base(path))
}
