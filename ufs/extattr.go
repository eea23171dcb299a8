package ufs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// ErrBadAttr reports a damaged attribute, which makes the rest of its area unreadable.
var ErrBadAttr = errors.New("damaged extended attribute")

// These are the namespaces of extended attributes. ACLs are system attributes.
const (
	NamespaceUser   = 1
	NamespaceSystem = 2
)

const attrBlocks = 2

// ExtAttr is one extended attribute.
type ExtAttr struct {
	Namespace uint8
	Name      string
	Value     []byte // Value aliases the attribute area.
}

// HostName returns the name with its namespace, as in "user.comment".
func (a ExtAttr) HostName() string {
	switch a.Namespace {
	case NamespaceUser:
		return "user." + a.Name
	case NamespaceSystem:
		return "system." + a.Name
	}
	return fmt.Sprintf("namespace%d.%s", a.Namespace, a.Name)
}

// AttrExtents appends the extents of the inode's attribute area, which add up to ExtSize bytes.
// If a pointer is bad, it appends nothing and returns ErrBadPointer.
func (s *Superblock) AttrExtents(in *Inode, into []Extent) ([]Extent, error) {
	before := len(into)
	for i, left := 0, int64(in.ExtSize); left > 0; i, left = i+1, left-s.mapped[0] {
		pointer := s.pointer(in.Raw[96:112], i)
		e, ok := s.extent(pointer, min(left, s.mapped[0]))
		if !ok {
			return into[:before], fmt.Errorf("%w %d for the extended attributes", ErrBadPointer, pointer)
		}
		into = append(into, e)
	}
	return into, nil
}

// ExtAttrs yields the attributes in an area. If one is damaged, it yields ErrBadAttr and stops. An attribute is
//
//	length u32 | namespace u8 | value's padding u8 | name's length u8 | name | value
//
// with the name and the value each padded to a multiple of 8 bytes from the attribute's start.
func ExtAttrs(order binary.ByteOrder, area []byte) iter.Seq2[ExtAttr, error] {
	const header = 7
	return func(yield func(ExtAttr, error) bool) {
		for at := 0; at < len(area); {
			rest := area[at:]
			if len(rest) <= header {
				yield(ExtAttr{}, fmt.Errorf("%w at byte %d: cut short", ErrBadAttr, at))
				return
			}
			length, nameEnd := int(order.Uint32(rest)), header+int(rest[6])
			if length == 0 { // A crash can leave a zeroed tail, which the kernel treats as the end.
				return
			}
			valueAt, valueEnd := roundUp(nameEnd, 8), length-int(rest[5])
			if length > len(rest) || valueEnd < valueAt {
				yield(ExtAttr{}, fmt.Errorf("%w at byte %d: length %d", ErrBadAttr, at, length))
				return
			}
			if !yield(ExtAttr{rest[4], string(rest[header:nameEnd]), rest[valueAt:valueEnd]}, nil) {
				return
			}
			at += length
		}
	}
}
