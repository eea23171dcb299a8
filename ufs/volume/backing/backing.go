// Package backing finds out whether two files or devices share bytes, by following
// each down through partitions, loop devices and the like.
//
// It opens only devices that the system lists as disks, and only for reading, so it never moves a tape.
// If the system does not reveal how two things are related, they are assumed not to overlap.
package backing

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	// toTheEnd is the length of an extent that reaches to the end of its object.
	toTheEnd = math.MaxInt64
	// maxDepth stops the descent in a cycle, which the stale path of a backing file can cause.
	maxDepth = 24
)

// An object identifies a file or a device, independently of its path.
type object struct {
	kind   fs.FileMode // Only the type bits are set.
	device uint64      // device is a device's own number, or the number of a file's file system.
	inode  uint64      // inode is zero for a device.
}

const (
	regularFile fs.FileMode = 0
	blockDevice             = fs.ModeDevice
	charDevice              = fs.ModeDevice | fs.ModeCharDevice
)

//nolint:unconvert // The numbers are narrower on some systems.
func objectOf(info fs.FileInfo) object {
	stat, kind := info.Sys().(*syscall.Stat_t), info.Mode().Type()
	if kind&fs.ModeDevice != 0 {
		return object{kind: kind, device: uint64(stat.Rdev)}
	}
	return object{kind: kind, device: uint64(stat.Dev), inode: uint64(stat.Ino)}
}

func objectAt(path string) (object, bool) {
	info, err := os.Stat(path)
	if err != nil {
		return object{}, false
	}
	return objectOf(info), true
}

// Same is like os.SameFile, but also treats two nodes of one device as the same. Either argument may be nil.
func Same(a, b fs.FileInfo) bool { return a != nil && b != nil && objectOf(a) == objectOf(b) }

// SameFile reports whether two paths lead to the same file, or to nodes of the same device.
func SameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return Same(first, second)
}

// RealPath returns path as an absolute path without symbolic links. It avoids filepath.Abs, which removes ".." by
// editing the text, and so gives the wrong file after a symbolic link.
func RealPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = cwd + "/" + path
	}
	return filepath.EvalSymlinks(path)
}

// extent is a range of an object's bytes.
type extent struct {
	object
	offset, length int64
	// scattered means that only some unknown parts of the range are used, as a logical volume uses its disk.
	scattered bool
}

func allOf(o object) extent { return extent{object: o, length: toTheEnd} }

func (e extent) end() int64 { return e.offset + min(e.length, toTheEnd-e.offset) }

// mapTo translates e to the layer below, in which all of e's object occupies the extent whole.
func (e extent) mapTo(whole extent) extent {
	if !whole.scattered {
		whole.offset += e.offset
		whole.length = min(e.length, whole.length-e.offset)
		whole.scattered = e.scattered
	}
	return whole
}

// intersects reports whether the two extents are certain to share a byte. Two scattered extents are not,
// because the volume manager that allocates them keeps them apart.
func (e extent) intersects(other extent) bool {
	switch {
	case e.object != other.object || e.scattered && other.scattered:
		return false
	case e.scattered:
		return other.offset <= e.offset && e.end() <= other.end()
	case other.scattered:
		return other.intersects(e)
	}
	return max(e.offset, other.offset) < min(e.end(), other.end())
}

// A layout describes how the system's devices and file systems are stacked.
type layout interface {
	// beneath returns the extents that store a device's bytes, one layer down.
	beneath(device object) []extent
	// deviceOf returns the device of the file system that holds a file.
	deviceOf(file object) object
}

// Overlaps reports whether writing or replacing output would harm source. Either
// may be nil, for something that does not exist.
func Overlaps(output, source fs.FileInfo) bool {
	return output != nil && source != nil && overlaps(systemLayout(), objectOf(output), objectOf(source))
}

func overlaps(l layout, output, source object) bool {
	// A file system writes a file only to free space, so the descent from the output stops at a file.
	// The descent from the source continues, because the source needs the file system that holds it to stay intact.
	written := descend(allOf(output), maxDepth, func(o object) []extent {
		if o.kind&fs.ModeDevice == 0 {
			return nil
		}
		return l.beneath(o)
	})
	needed := descend(allOf(source), maxDepth, func(o object) []extent {
		if o.kind == regularFile {
			return []extent{allOf(l.deviceOf(o))}
		}
		return l.beneath(o)
	})
	for _, w := range written {
		if slices.ContainsFunc(needed, w.intersects) {
			return true
		}
	}
	return false
}

// descend returns e, and where it lies in each layer below.
func descend(e extent, depth int, beneath func(object) []extent) []extent {
	layers := []extent{e}
	if depth == 0 {
		return layers
	}
	for _, lower := range beneath(e.object) {
		// An offset in a file says nothing about the offset on the file's disk.
		if e.kind != regularFile {
			lower = e.mapTo(lower)
		}
		layers = append(layers, descend(lower, depth-1, beneath)...)
	}
	return layers
}
