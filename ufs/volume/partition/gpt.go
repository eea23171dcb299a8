package partition

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// These are partition type GUIDs, in their byte order on disk.
const (
	gptUnused  = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	gptOpenBSD = "\xa0\xc7\x4c\x82\xa8\x36\xe3\x11\x89\x0a\x95\x25\x19\xad\x3f\x61"
)

// gpt reads the primary table, or else the backup in the last sector. If the MBR has partitions and
// no protective entry, any GPT is left over from an earlier use of the disk, and is ignored.
func (d *disk) gpt() []entry {
	slots := d.mbrSlots(0)
	protected := slices.ContainsFunc(slots, func(s mbrSlot) bool { return s.kind == mbrProtective })
	if !protected && slices.ContainsFunc(slots, mbrSlot.used) {
		return nil
	}
	for _, sector := range sectorSizes {
		if entries, ok := d.gptAt(1, sector); ok {
			return entries
		}
	}
	if protected {
		for _, sector := range sectorSizes {
			if entries, ok := d.gptAt(d.size/sector-1, sector); ok {
				return entries
			}
		}
	}
	return nil
}

func (d *disk) gptAt(lba, sector int64) (entries []entry, ok bool) {
	le := binary.LittleEndian
	header := d.bytes(lba*sector, sector)
	if header == nil || string(header[:8]) != "EFI PART" {
		return nil, false
	}
	headerSize, headerSum := int64(le.Uint32(header[12:])), le.Uint32(header[16:])
	clear(header[16:20])
	if headerSize < 92 || headerSize > sector || crc32.ChecksumIEEE(header[:headerSize]) != headerSum {
		return nil, false
	}
	const maxLBA, maxArray = 1 << 48, 1 << 20
	arrayLBA, count, width := le.Uint64(header[72:]), uint64(le.Uint32(header[80:])), uint64(le.Uint32(header[84:]))
	if arrayLBA > maxLBA || width < 128 || count*width > maxArray {
		return nil, false
	}
	array := d.bytes(int64(arrayLBA)*sector, int64(count*width))
	if array == nil || crc32.ChecksumIEEE(array) != le.Uint32(header[88:]) {
		return nil, false
	}
	for i := range count {
		raw := array[i*width:]
		kind, first, last := string(raw[:16]), le.Uint64(raw[32:]), le.Uint64(raw[40:])
		if kind == gptUnused || first > last || last > maxLBA {
			continue
		}
		entries = append(entries, entry{
			id:       strconv.FormatUint(i+1, 10),
			label:    gptName(raw[56:128]),
			offset:   int64(first) * sector,
			length:   int64(last-first+1) * sector,
			absolute: kind == gptOpenBSD,
		})
	}
	return entries, true
}

func gptName(raw []byte) string {
	units := make([]uint16, len(raw)/2)
	_, _ = binary.Decode(raw, binary.LittleEndian, units) // The length always fits.
	name, _, _ := strings.Cut(string(utf16.Decode(units)), "\x00")
	return name
}
