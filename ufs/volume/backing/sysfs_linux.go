package backing

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// sysfsSector is the unit of starts and sizes in sysfs, whatever the device's own sector size is.
const sysfsSector = 512

// SysfsDevice is a block device's directory in sysfs.
type SysfsDevice struct{ dir string }

// FindSysfsDevice follows a link such as /sys/dev/block/8:1.
func FindSysfsDevice(link string) (SysfsDevice, bool) {
	dir, err := filepath.EvalSymlinks(link)
	return SysfsDevice{dir}, err == nil
}

// Node returns the device's usual path.
func (d SysfsDevice) Node() string { return "/dev/" + filepath.Base(d.dir) }

// Disk returns the disk of a partition, and the byte at which the partition starts.
func (d SysfsDevice) Disk() (disk SysfsDevice, offset int64, ok bool) {
	start, ok := d.integer("start")
	return SysfsDevice{filepath.Dir(d.dir)}, start * sysfsSector, ok
}

// LoopFile returns the file of a loop device, and the byte at which the device starts.
func (d SysfsDevice) LoopFile() (path string, offset int64, ok bool) {
	offset, ok = d.integer("loop/offset")
	return d.attribute("loop/backing_file"), offset, ok
}

// members returns the devices that a device-mapper or md device is built on.
func (d SysfsDevice) members() []SysfsDevice {
	dir := filepath.Join(d.dir, "slaves")
	entries, _ := os.ReadDir(dir)
	var members []SysfsDevice
	for _, entry := range entries {
		if member, ok := FindSysfsDevice(filepath.Join(dir, entry.Name())); ok {
			members = append(members, member)
		}
	}
	return members
}

func (d SysfsDevice) object() (object, bool) {
	var major, minor uint32
	_, err := fmt.Sscanf(d.attribute("dev"), "%d:%d", &major, &minor)
	return object{kind: blockDevice, device: unix.Mkdev(major, minor)}, err == nil
}

// size returns the device's size in bytes, or zero if that is unknown.
func (d SysfsDevice) size() int64 {
	sectors, _ := d.integer("size")
	return sectors * sysfsSector
}

func (d SysfsDevice) integer(name string) (int64, bool) {
	n, err := strconv.ParseInt(d.attribute(name), 10, 64)
	return n, err == nil
}

func (d SysfsDevice) attribute(name string) string {
	data, _ := os.ReadFile(filepath.Join(d.dir, name))
	return strings.TrimSuffix(string(data), "\n")
}
