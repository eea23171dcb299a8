// Package backing finds out whether two files or devices share bytes, by following
// each down through partitions, loop devices and the like.
//
// It opens nothing but what the system lists as a disk, and only for reading, so it
// never moves a tape. What the system will not tell is taken not to overlap.
package backing

import (
	"io/fs"
	"math"
	"os"
	"syscall"
)

const (
	// toTheEnd is a length that stands for all that there is.
	toTheEnd = math.MaxInt64
	// maxDepth ends a circle, which the outdated path of a backing file can make.
	maxDepth = 24
)

// object is a file or a device, whichever name it was reached by.
type object struct {
	kind   fs.FileMode // the type bits
	device uint64      // its own number, or that of a file's file system
	inode  uint64      // zero for a device
}

const (
	regularFile fs.FileMode = 0
	blockDevice             = fs.ModeDevice
	charDevice              = fs.ModeDevice | fs.ModeCharDevice
)

//nolint:unconvert // the numbers are narrower on some systems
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

// extent is a range of an object's bytes.
type extent struct {
	object
	offset, length int64
	// scattered means some unknown part of the range, as a logical volume has of its disk.
	scattered bool
}

func allOf(o object) extent { return extent{object: o, length: toTheEnd} }

func (e extent) end() int64 { return e.offset + min(e.length, toTheEnd-e.offset) }

// through returns where e lies, given where the whole of its object lies.
func (e extent) through(whole extent) extent {
	if !whole.scattered {
		whole.offset += e.offset
		whole.length = min(e.length, whole.length-e.offset)
		whole.scattered = e.scattered
	}
	return whole
}

// meets reports whether the two are sure to share a byte. Two that are scattered
// over one range are not: whatever scatters them also keeps them apart.
func (e extent) meets(other extent) bool {
	switch {
	case e.object != other.object || e.scattered && other.scattered:
		return false
	case e.scattered:
		return other.offset <= e.offset && e.end() <= other.end()
	case other.scattered:
		return other.meets(e)
	}
	return max(e.offset, other.offset) < min(e.end(), other.end())
}

// layout is what a system knows of its storage.
type layout interface {
	// beneath returns what a device takes its bytes from, one step down.
	beneath(device object) []extent
	// holder returns the device of the file system that a file lies on.
	holder(file object) object
}

// Overlaps reports whether writing or replacing output would harm source. Either
// may be nil, for something that does not exist.
func Overlaps(output, source fs.FileInfo) bool {
	return output != nil && source != nil && overlaps(systemLayout(), objectOf(output), objectOf(source))
}

func overlaps(l layout, output, source object) bool {
	// A file system finds free room for a file that is written, so the output's
	// trail ends at a file. The source needs the file system that it lies on intact.
	written := descend(allOf(output), maxDepth, func(o object) []extent {
		if o.kind&fs.ModeDevice == 0 {
			return nil
		}
		return l.beneath(o)
	})
	needed := descend(allOf(source), maxDepth, func(o object) []extent {
		if o.kind == regularFile {
			return []extent{allOf(l.holder(o))}
		}
		return l.beneath(o)
	})
	for _, w := range written {
		for _, n := range needed {
			if w.meets(n) {
				return true
			}
		}
	}
	return false
}

// descend returns e, and where it lies in each layer below.
func descend(e extent, depth int, beneath func(object) []extent) []extent {
	trail := []extent{e}
	if depth == 0 {
		return trail
	}
	for _, lower := range beneath(e.object) {
		// An offset in a file says nothing of the offset on the file's disk.
		if e.kind != regularFile {
			lower = e.through(lower)
		}
		trail = append(trail, descend(lower, depth-1, beneath)...)
	}
	return trail
}
