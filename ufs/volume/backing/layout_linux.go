package backing

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// linuxLayout holds the paths at which the kernel describes its devices and mounts.
type linuxLayout struct{ sysBlock, mounts string }

func systemLayout() layout { return linuxLayout{"/sys/dev/block", "/proc/self/mounts"} }

func (l linuxLayout) beneath(device object) []extent {
	if device.kind != blockDevice {
		return nil
	}
	d, ok := FindSysfsDevice(fmt.Sprintf("%s/%d:%d", l.sysBlock, unix.Major(device.device), unix.Minor(device.device)))
	if !ok {
		return nil
	}
	if disk, offset, ok := d.Disk(); ok {
		if whole, ok := disk.object(); ok {
			return []extent{{object: whole, offset: offset, length: d.size()}}
		}
	}
	if path, offset, ok := d.LoopFile(); ok {
		file, ok := queryLoop(d.Node(), device)
		if !ok {
			file, ok = objectAt(path)
		}
		if ok {
			return []extent{{object: file, offset: offset, length: d.size()}}
		}
	}
	var extents []extent
	for _, member := range d.members() {
		if o, ok := member.object(); ok {
			extents = append(extents, extent{object: o, length: member.size(), scattered: true})
		}
	}
	return extents
}

// queryLoop asks the kernel what a loop device is attached to. Unlike the path in sysfs, the answer
// stays valid after that name is removed, and in another mount namespace.
func queryLoop(node string, loop object) (object, bool) {
	if found, _ := objectAt(node); found != loop {
		return object{}, false
	}
	f, err := os.Open(node)
	if err != nil {
		return object{}, false
	}
	defer f.Close()
	status, err := unix.IoctlLoopGetStatus64(int(f.Fd()))
	switch {
	case err != nil:
		return object{}, false
	case status.Rdevice != 0:
		return object{kind: blockDevice, device: status.Rdevice}, true
	}
	return object{kind: regularFile, device: status.Device, inode: status.Inode}, true
}

// deviceOf looks up Btrfs in the mount table, because a file there reports the number of its subvolume, not of a device.
func (l linuxLayout) deviceOf(file object) object {
	table, _ := os.ReadFile(l.mounts)
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) < 3 || fields[2] != "btrfs" {
			continue
		}
		point, _ := strconv.Unquote(`"` + fields[1] + `"`) // Blanks are written in octal.
		if root, ok := objectAt(point); ok && root.device == file.device {
			if device, ok := objectAt(fields[0]); ok {
				return device
			}
		}
	}
	return object{kind: blockDevice, device: file.device}
}
