package backing

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const labelAlignment = 4

func queryVnd(node string) (object, bool) {
	answer := struct { // This is struct vnd_user.
		path   [1024]byte
		unit   int32
		device int32
		inode  uint64
	}{unit: thisUnit}
	if !ioctl(node, getVnd, unsafe.Pointer(&answer), unsafe.Sizeof(answer)) || answer.inode == 0 {
		return object{}, false
	}
	// If the vnd is attached to a device, the numbers identify only that device's node in /dev, so use the path.
	if named, _ := objectAt(unix.ByteSliceToString(answer.path[:])); named.kind == blockDevice {
		return named, true
	}
	return object{kind: regularFile, device: uint64(answer.device), inode: answer.inode}, true
}

// beneathWedge finds nothing, because only NetBSD has wedges.
func (diskLayout) beneathWedge(string) []extent { return nil }
