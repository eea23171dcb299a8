package partition

import (
	"encoding/binary"
	"slices"
	"strconv"
)

const (
	mbrOpenBSD    = 0xa6
	mbrNetBSD     = 0xa9
	mbrProtective = 0xee
)

type mbrSlot struct {
	kind           byte
	start, sectors int64
}

func (s mbrSlot) extended() bool { return s.kind == 0x05 || s.kind == 0x0f || s.kind == 0x85 }
func (s mbrSlot) used() bool     { return s.kind != 0 && s.kind != mbrProtective && s.sectors > 0 }

func (s mbrSlot) entry(number int, base, sector int64) entry {
	return entry{
		id:       strconv.Itoa(number),
		offset:   (base + s.start) * sector,
		length:   s.sectors * sector,
		absolute: s.kind == mbrOpenBSD || s.kind == mbrNetBSD,
	}
}

// mbrSlots returns the four slots of the boot record at offset, or nil.
func (d *disk) mbrSlots(offset int64) []mbrSlot {
	raw := d.bytes(offset, 512)
	if raw == nil || raw[510] != 0x55 || raw[511] != 0xaa {
		return nil
	}
	var slots []mbrSlot
	for slot := range slices.Chunk(raw[446:510], 16) {
		slots = append(slots, mbrSlot{
			kind:    slot[4],
			start:   int64(binary.LittleEndian.Uint32(slot[8:])),
			sectors: int64(binary.LittleEndian.Uint32(slot[12:])),
		})
	}
	return slots
}

// mbr returns the MBR's partitions. Primary ones are numbered 1 to 4, and logical ones from 5.
func (d *disk) mbr(sector int64) []entry {
	var primary, logical []entry
	for i, slot := range d.mbrSlots(0) {
		switch {
		case !slot.used():
		case sector > 512 && (slot.start+slot.sectors)*sector > d.size:
			return nil // The partition would not fit, so the sector size is wrong.
		case !slot.extended():
			primary = append(primary, slot.entry(i+1, 0, sector))
		case logical == nil:
			logical = d.logicalPartitions(slot.start, sector)
		}
	}
	return append(primary, logical...)
}

// logicalPartitions follows the chain of boot records in an extended partition.
// A partition's start is relative to its own boot record, and a link to the next is relative to the first.
func (d *disk) logicalPartitions(first, sector int64) []entry {
	var entries []entry
	seen := map[int64]bool{}
	for record := first; !seen[record] && len(seen) < maxEntries; {
		seen[record] = true
		next := record
		for _, slot := range d.mbrSlots(record * sector) {
			if slot.extended() {
				next = first + slot.start
			} else if slot.used() {
				entries = append(entries, slot.entry(5+len(entries), record, sector))
			}
		}
		record = next
	}
	return entries
}
