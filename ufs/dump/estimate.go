package dump

import "github.com/warmdump/warmdump/ufs"

// dataBytes is the space of a file less the indirect blocks that its inode
// proves it to have. Those can outweigh the data of a sparse file.
func dataBytes(super *ufs.Superblock, in *ufs.Inode) int64 {
	bytes := in.Allocated
	if in.Size > int64(super.BlockSize) {
		_, tops, _ := super.Direct(in, nil, nil) // a bad pointer is reported when the file is read
		for _, top := range tops {
			bytes -= int64(top.Level) * top.Length
		}
	}
	return bytes
}
