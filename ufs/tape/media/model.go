package media

import "github.com/warmdump/warmdump/ufs/tape"

// TapeKiB returns what a tape holds by dump(8)'s model of blocks and the gaps
// between them. A zero density or length takes the model's default.
func TapeKiB(densityBPI, feet int, cartridge bool, blockKiB int) int64 {
	defaultBPI, defaultFeet := 1600, 2300
	if cartridge {
		defaultBPI, defaultFeet = 1000, 1700
	}
	if densityBPI == 0 {
		densityBPI = defaultBPI
	}
	if feet == 0 {
		feet = defaultFeet
	}
	// Lengths are in tenths of an inch.
	perTenth, gap := max(1, densityBPI/10), 8
	switch {
	case cartridge:
		gap = 16
	case perTenth == 625:
		gap = 5
	}
	blockLength := int64(blockKiB*tape.RecordSize/perTenth + gap)
	// The volume ends with the block that passes the tape's length.
	return (int64(feet)*120/blockLength + 1) * int64(blockKiB)
}
