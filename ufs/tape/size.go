package tape

import "github.com/warmdump/warmdump/ufs"

// maxFileSize is larger than any UFS file, and small enough that offsets cannot overflow.
const maxFileSize = 1 << 62

// FileRecords estimates how many records a file takes in an archive, given the bytes that the volume has allocated for
// it. The estimate is exact for a file without holes.
func FileRecords(a *ufs.Attr, allocated int64) int64 {
	data, attrs := records(dataSize(a)), records(int64(a.ExtSize))
	headers := max(1, (data+attrs+MaxSlots-1)/MaxSlots)
	// The extra record is the file's last, which is written even for a hole or for a symlink stored in the inode.
	return headers + min(data, max(0, records(allocated)-attrs)+1) + attrs
}

// FixedRecords estimates the records that belong to no file: a volume header, the two maps and the end records.
func FixedRecords(inodes int64, blockKiB int) int64 {
	oneMap := 1 + max(1, records((inodes+7)/8))
	return 1 + 2*oneMap + int64(blockKiB+1)/2
}

// records returns how many records hold size bytes.
func records(size int64) int64 { return (size + RecordSize - 1) / RecordSize }

// dataSize returns the size to put in a file's header. That is zero for a special file, since restore would otherwise
// read the file's extended attributes as data.
func dataSize(a *ufs.Attr) int64 {
	switch a.Mode.Type() {
	case ufs.TypeFile, ufs.TypeDir, ufs.TypeSymlink:
		return a.Size
	}
	return 0
}
