package partition

import (
	"io"
	"slices"
)

// headSize covers the partition tables and every place where a superblock may lie.
const headSize = 320 << 10

// maxEntries bounds the seeks that one table can cause.
const maxEntries = 256

var sectorSizes = []int64{512, 4096}

// An entry is a partition in a table. Its offset is in bytes from the start of the disk.
type entry struct {
	id, label      string
	offset, length int64
	absolute       bool // A disklabel in this partition counts from the start of the disk.
}

// disk caches the first bytes of the disk and of the partition that was last examined, since each read may cost a seek.
type disk struct {
	r            io.ReaderAt
	size         int64
	first, other head
}

type head struct {
	offset int64
	data   []byte
}

func newDisk(r io.ReaderAt, size int64) *disk {
	d := &disk{r: r, size: size}
	d.first.data = d.bytes(0, min(headSize, size))
	return d
}

// load caches the first bytes of the partition at offset. If a bad sector makes that read fail,
// the small reads that follow go to the disk and may still succeed.
func (d *disk) load(offset int64) {
	if offset != 0 && offset != d.other.offset {
		d.other = head{offset, d.bytes(offset, min(headSize, d.size-offset))}
	}
}

func (d *disk) ReadAt(p []byte, offset int64) (int, error) {
	for _, h := range []head{d.first, d.other} {
		if at := offset - h.offset; at >= 0 && at <= int64(len(h.data)-len(p)) {
			return copy(p, h.data[at:]), nil
		}
	}
	return d.r.ReadAt(p, offset)
}

// bytes returns nil unless the whole range can be read.
func (d *disk) bytes(offset, length int64) []byte {
	if offset < 0 || length <= 0 || offset > d.size-length {
		return nil
	}
	p := make([]byte, length)
	if n, _ := d.ReadAt(p, offset); n < len(p) {
		return nil
	}
	return p
}

// tables returns the possible partition tables of the disk, the likeliest first. There are several
// because an MBR does not record its sector size, and a boot block can look like an MBR.
func (d *disk) tables() [][]entry {
	if entries := d.gpt(); len(entries) > 0 {
		return [][]entry{d.withLabels(entries)}
	}
	typed, untyped := d.disklabel(entry{length: d.size})
	tables := [][]entry{slices.Concat(typed, untyped)}
	for _, sector := range sectorSizes {
		tables = append(tables, d.withLabels(d.mbr(sector)))
	}
	return tables
}

// withLabels adds the partitions of each slice's disklabel. Where entries start
// at the same byte, the order makes "1a" the name rather than "1", and "1"
// rather than "1c".
func (d *disk) withLabels(table []entry) []entry {
	var all []entry
	for _, slice := range table {
		typed, untyped := d.disklabel(slice)
		all = slices.Concat(all, typed, []entry{slice}, untyped)
		if len(all) >= maxEntries {
			break
		}
	}
	return all
}
