package backing

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	labelAlignment = 8

	getWedge      = ioctlOut | 'd'<<8 | 122 // This is DIOCGWEDGEINFO.
	getSectorSize = ioctlOut | 'd'<<8 | 133 // This is DIOCGSECTORSIZE.
)

func queryVnd(node string) (object, bool) {
	answer := struct { // This is struct vnd_user.
		unit          int32
		device, inode uint64
	}{unit: thisUnit}
	ok := ioctl(node, getVnd, unsafe.Pointer(&answer), unsafe.Sizeof(answer)) && answer.inode != 0
	return object{kind: regularFile, device: answer.device, inode: answer.inode}, ok
}

func (l diskLayout) beneathWedge(node string) []extent {
	var wedge struct { // This is struct dkwedge_info.
		_              [16 + 128]byte // The names of the wedge's device and of the wedge come first.
		parent         [16]byte
		start, sectors int64
		_              [32]byte // The partition type comes last.
	}
	var sector uint32
	if !ioctl(node, getWedge, unsafe.Pointer(&wedge), unsafe.Sizeof(wedge)) ||
		!ioctl(node, getSectorSize, unsafe.Pointer(&sector), unsafe.Sizeof(sector)) {
		return nil
	}
	whole, ok := objectAt(rawNode(unix.ByteSliceToString(wedge.parent[:]), l.wholeLetter))
	if !ok {
		return nil
	}
	return []extent{{object: whole, offset: wedge.start * int64(sector), length: wedge.sectors * int64(sector)}}
}
