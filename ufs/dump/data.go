package dump

import "context"

// DataBytes returns how many bytes of files and directories the dump must read
// at the least: holes, block maps and attributes are left out.
func (p *Plan) DataBytes(ctx context.Context) (int64, error) {
	var sum int64
	for in, err := range p.volume.Inodes(ctx, p.dumped) {
		switch {
		case err != nil:
			return 0, err
		case in.Size <= in.Allocated:
			sum += in.Size
		default: // sparse, and its last block may be all but unused
			sum += max(0, in.Allocated-int64(in.ExtSize)-int64(p.volume.Super.BlockSize))
		}
	}
	return sum, nil
}
