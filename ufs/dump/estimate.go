package dump

import (
	"context"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// estimate sets p.Records. It starts from the records of all changed files, adds the
// directories that are dumped, and subtracts the files that are left out.
func (p *Plan) estimate(ctx context.Context, changedRecords int64, leftOut ufs.Bitmap) error {
	p.Records = tape.FixedRecords(p.volume.Super.Inodes(), p.options.BlockKiB) + changedRecords
	for _, part := range []struct {
		inodes ufs.Bitmap
		sign   int64
	}{{p.dumped.And(p.volume.Dirs), +1}, {leftOut, -1}} {
		for in, err := range p.volume.Inodes(ctx, part.inodes) {
			if err != nil {
				return err
			}
			p.Records += part.sign * records(p.volume.Super, in)
		}
	}
	return nil
}

// records estimates how many records a file takes in the archive.
func records(super *ufs.Superblock, in *ufs.Inode) int64 {
	if in.Flags&ufs.FlagSnapshot != 0 {
		return 1
	}
	// The indirect blocks that the inode implies are not counted, since they can outweigh a sparse file's data.
	bytes := in.Allocated
	if in.Size > int64(super.BlockSize) {
		_, tops, _ := super.Direct(in, nil, nil) // A bad pointer is reported when the file is read.
		for _, top := range tops {
			bytes -= int64(top.Level) * top.Length
		}
	}
	return tape.FileRecords(&in.Attr, bytes)
}

// DataBytes returns a lower bound for the bytes of files and directories that the dump
// must read. It does not count holes, indirect blocks or extended attributes.
func (p *Plan) DataBytes(ctx context.Context) (int64, error) {
	var sum int64
	for in, err := range p.volume.Inodes(ctx, p.dumped) {
		switch {
		case err != nil:
			return 0, err
		case in.Size <= in.Allocated:
			sum += in.Size
		default: // The file is sparse, and its last block may be almost empty.
			sum += max(0, in.Allocated-int64(in.ExtSize)-int64(p.volume.Super.BlockSize))
		}
	}
	return sum, nil
}
