package tape

import "github.com/warmdump/warmdump/ufs"

// maxFileSize is beyond any UFS file, and keeps offsets from overflowing.
const maxFileSize = 1 << 62

// FileRecords estimates the records of a file for which the volume has
// allocated so many bytes. It is exact for a file without holes.
func FileRecords(a *ufs.Attr, allocated int64) int64 {
	data, attrs := records(dataSize(a)), records(int64(a.ExtSize))
	headers := max(1, (data+attrs+MaxSlots-1)/MaxSlots)
	// The one more is the last record, which is there even in a hole or an inline link.
	return headers + min(data, max(0, records(allocated)-attrs)+1) + attrs
}

// FixedRecords estimates the records of one volume that belong to no file.
func FixedRecords(inodes int64, blockKiB int) int64 {
	oneMap := 1 + max(1, records((inodes+7)/8))
	return 1 + 2*oneMap + int64(blockKiB+1)/2
}

// records returns how many records hold size bytes.
func records(size int64) int64 { return (size + RecordSize - 1) / RecordSize }

// dataSize is the size that a header states. A special file has no data, and
// restore would take its attributes for data if it claimed any.
func dataSize(a *ufs.Attr) int64 {
	switch a.Mode.Type() {
	case ufs.TypeFile, ufs.TypeDir, ufs.TypeSymlink:
		return a.Size
	}
	return 0
}
