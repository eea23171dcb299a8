//go:build netbsd || openbsd

package backing

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const partitionLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// diskLayout identifies a device by comparing it with the /dev nodes of the kernel's disks, which never include a tape.
type diskLayout struct {
	disks       []string // The names are like sd0, vnd1 or dk2.
	letters     string   // letters names all the partitions that a label can have.
	wholeLetter string   // wholeLetter is the letter of the partition that covers the whole disk.
}

func systemLayout() layout {
	names, _ := unix.Sysctl("hw.disknames")
	count, _ := unix.SysctlUint32("kern.maxpartitions")
	whole, _ := unix.SysctlUint32("kern.rawpartition")
	l := diskLayout{letters: partitionLetters[:min(int(count), len(partitionLetters))], wholeLetter: string(rune('a' + whole))}
	// NetBSD writes "sd0 sd1", and OpenBSD "sd0:DUID,sd1:".
	for name := range strings.FieldsSeq(strings.ReplaceAll(names, ",", " ")) {
		disk, _, _ := strings.Cut(name, ":")
		l.disks = append(l.disks, disk)
	}
	return l
}

func (diskLayout) deviceOf(file object) object { return object{kind: blockDevice, device: file.device} }

// beneath leads from a block node to its raw node, from there to the raw node of
// the whole disk, and from a vnd disk to its file.
func (l diskLayout) beneath(device object) []extent {
	disk, letter, ok := l.identify(device)
	switch {
	case !ok:
	case device.kind == blockDevice:
		if raw, ok := objectAt(rawNode(disk, letter)); ok {
			return []extent{allOf(raw)}
		}
	case letter == "":
		return l.beneathWedge(rawNode(disk, ""))
	case letter != l.wholeLetter:
		return l.beneathPartition(disk, letter)
	case strings.HasPrefix(disk, "vnd"):
		if file, ok := queryVnd(rawNode(disk, letter)); ok {
			return []extent{allOf(file)}
		}
	}
	return nil
}

func rawNode(disk, letter string) string { return "/dev/r" + disk + letter }

// identify returns a device's disk and partition letter. The letter is empty for a disk without partitions, such as a wedge.
func (l diskLayout) identify(device object) (disk, letter string, ok bool) {
	prefix := "/dev/"
	if device.kind == charDevice {
		prefix = "/dev/r"
	}
	// The name without a letter comes last, as it can be a link to the whole disk.
	letters := append(strings.Split(l.letters, ""), "")
	for _, disk := range l.disks {
		for _, letter := range letters {
			if node, _ := objectAt(prefix + disk + letter); node == device {
				return disk, letter, true
			}
		}
	}
	return "", "", false
}

func (l diskLayout) beneathPartition(disk, letter string) []extent {
	whole, ok := objectAt(rawNode(disk, l.wholeLetter))
	if !ok {
		return nil
	}
	size := labelEntriesAt + len(l.letters)*labelEntrySize
	label := make([]byte, (size+labelAlignment-1)/labelAlignment*labelAlignment)
	if ioctl(rawNode(disk, letter), getLabel, unsafe.Pointer(&label[0]), uintptr(len(label))) {
		if offset, length, ok := labelPartition(label, strings.Index(l.letters, letter), runtime.GOOS == "openbsd"); ok {
			return []extent{{object: whole, offset: offset, length: length}}
		}
	}
	return []extent{{object: whole, length: toTheEnd, scattered: true}}
}

// These are ioctl requests without the size of their argument, which the function ioctl adds.
const (
	ioctlOut   = 0x40000000
	ioctlInOut = 0xc0000000
	getLabel   = ioctlOut | 'd'<<8 | 101 // This is DIOCGDINFO.
	getVnd     = ioctlInOut | 'F'<<8 | 3 // This is VNDIOCGET.
)

// thisUnit makes VNDIOCGET answer for the device that it is sent to.
const thisUnit = -1

// ioctl sends a request to a disk, and reports whether it succeeded.
func ioctl(node string, request uintptr, answer unsafe.Pointer, size uintptr) bool {
	f, err := os.Open(node)
	if err != nil {
		return false
	}
	defer f.Close()
	// OpenBSD has no syscall(2), but Go passes this one number on to its libc.
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, f.Fd(), request|size<<16, uintptr(answer))
	return errno == 0
}
