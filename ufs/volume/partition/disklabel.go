package partition

import (
	"encoding/binary"
	"slices"
)

const (
	labelMagic   = 0x82564557
	label64Magic = 0xc4464c59
	bootArea     = 8192

	letters      = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	rawPartition = 2 // The raw partition is "c".

	typeUnused = 0
	typeSwap   = 1
)

// labelOffsets are sector 1 for either sector size, and the places that other
// architectures use.
var labelOffsets = []int{512, 4096, 64, 128, 0, 1024}

// A labelSlot is a partition in a disklabel. Its offset is in bytes from the label's origin.
type labelSlot struct {
	offset, length int64
	kind           byte
}

// disklabel returns the partitions of the label in slice, if it has one. It separates those that have a type
// from those that do not, such as "c". It omits swap, and untyped partitions that start elsewhere than the slice.
func (d *disk) disklabel(slice entry) (typed, untyped []entry) {
	slots, origin := parseLabel(d.bytes(slice.offset, bootArea), slice)
	for i, slot := range slots {
		e := entry{id: slice.id + letters[i:i+1], label: slice.label, offset: origin + slot.offset, length: slot.length}
		switch {
		case slot.length <= 0 || slot.kind == typeSwap:
		case slot.kind != typeUnused:
			typed = append(typed, e)
		case e.offset == slice.offset:
			untyped = append(untyped, e)
		}
	}
	return typed, untyped
}

// parseLabel returns a label's slots, and its origin: the offset on the disk from which the slots count.
func parseLabel(area []byte, slice entry) (slots []labelSlot, origin int64) {
	if area == nil {
		return nil, 0
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if order.Uint32(area[512:]) == label64Magic {
			return parseLabel64(area[512:], order), slice.offset
		}
		for _, at := range labelOffsets {
			if raw := area[at:]; order.Uint32(raw) == labelMagic && order.Uint32(raw[132:]) == labelMagic {
				slots = parseLabel32(raw, order)
				return slots, labelOrigin(slots, slice)
			}
		}
	}
	return nil, 0
}

// labelOrigin works out the origin from partition "c". On FreeBSD, and NetBSD on x86, "c" covers the slice,
// whether offsets count from the slice or from the disk. On OpenBSD and the other NetBSD ports, "c" covers
// the disk, and offsets count from the disk.
func labelOrigin(slots []labelSlot, slice entry) int64 {
	if len(slots) <= rawPartition {
		return slice.offset
	}
	c := slots[rawPartition]
	if c.offset == 0 && (slice.absolute || c.length >= slice.offset+slice.length) {
		return 0
	}
	return slice.offset - c.offset
}

func parseLabel32(raw []byte, order binary.ByteOrder) []labelSlot {
	sector, count := int64(order.Uint32(raw[40:])), int(order.Uint16(raw[138:]))
	if sector < 512 || sector > bootArea {
		return nil
	}
	// Since version 1 of its label, OpenBSD stores 16 more bits of each number where others store a fragment size.
	wide := order.Uint16(raw[114:]) != 0
	var slots []labelSlot
	for slot := range slices.Chunk(raw[148:][:16*min(count, len(letters))], 16) {
		sectors, start := int64(order.Uint32(slot)), int64(order.Uint32(slot[4:]))
		if wide {
			start |= int64(order.Uint16(slot[8:])) << 32
			sectors |= int64(order.Uint16(slot[10:])) << 32
		}
		slots = append(slots, labelSlot{offset: start * sector, length: sectors * sector, kind: slot[12]})
	}
	return slots
}

// parseLabel64 parses DragonFly's label. The data starts at the label's magic number.
func parseLabel64(raw []byte, order binary.ByteOrder) []labelSlot {
	count := min(order.Uint32(raw[12:]), uint32(len(letters)))
	var slots []labelSlot
	for slot := range slices.Chunk(raw[200:][:64*count], 64) {
		slots = append(slots, labelSlot{offset: int64(order.Uint64(slot)), length: int64(order.Uint64(slot[8:])), kind: slot[16]})
	}
	return slots
}
