package media

import (
	"cmp"

	"github.com/warmdump/warmdump/ufs/tape"
)

// TapeKiB returns the capacity of a tape, by dump(8)'s model of blocks and the gaps between them. A density or length of
// zero selects the model's default.
func TapeKiB(densityBPI, feet int, cartridge bool, blockKiB int) int64 {
	defaultBPI, defaultFeet := 1600, 2300
	if cartridge {
		defaultBPI, defaultFeet = 1000, 1700
	}
	densityBPI, feet = cmp.Or(densityBPI, defaultBPI), cmp.Or(feet, defaultFeet)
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
