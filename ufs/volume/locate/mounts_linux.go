package locate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs/volume/backing"
)

func systemMounts() ([]mount, error) {
	const path = "/proc/self/mountinfo"
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // A chroot may lack /proc.
		return nil, fileError(path, err)
	}
	return parseMountinfo(string(data), "/sys/dev/block"), nil
}

// parseMountinfo reads the lines of proc_pid_mountinfo(5):
//
//	ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAG...] - TYPE DEVICE VOLUME-OPTIONS
func parseMountinfo(text, sysBlock string) []mount {
	var mounts []mount
	for line := range strings.SplitSeq(text, "\n") {
		before, after, _ := strings.Cut(line, " - ")
		where, what := strings.Split(before, " "), strings.Split(after, " ")
		if len(where) < 6 || len(what) < 3 {
			continue
		}
		m := mount{
			device:  unescape(what[1]),
			point:   unescape(where[4]),
			kind:    what[0],
			subtree: where[3] != "/",
			// Use the volume's flag and not the mount's, since a read-only mount does not stop writes through another.
			readOnly: slices.Contains(strings.Split(what[2], ","), "ro"),
		}
		if isUFS(m.kind) {
			m.beneath = placesBeneath(filepath.Join(sysBlock, where[2]))
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// placesBeneath follows a device's directory in sysfs from a partition to its
// disk, and from a loop device to its file.
func placesBeneath(dir string) []place {
	device, ok := backing.FindSysfsDevice(dir)
	if !ok {
		return nil
	}
	var places []place
	var offset int64
	if disk, start, ok := device.Disk(); ok {
		device, offset = disk, start
		places = append(places, place{disk.Node(), offset})
	}
	if file, skipped, ok := device.LoopFile(); ok {
		places = append(places, place{file, offset + skipped})
	}
	return places
}
