package tape

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/warmdump/warmdump/ufs"
)

func fullHeader(order binary.ByteOrder, ufs1 bool) Header {
	h := Header{
		Info: Info{
			Date: time.Unix(1700000000, 0), Base: time.Unix(1600000000, 0), Level: 12,
			Label: "none", FileSystem: "/home", Device: "/dev/ada0p2", Host: "backup", Order: order, UFS1: ufs1,
		},
		Kind: KindMore, Flags: FlagNewInodes, Volume: 3, Record: 77, FirstRecord: 70,
		Attr: ufs.Attr{
			Ino: 9, Mode: ufs.TypeFile | 0o4755, UID: 4000000000, GID: 70000, Size: 1 << 40, Flags: 0x20001, Rdev: 0xfedcba98,
			Atime: ufs.Time{Sec: -86400, Nsec: 1}, Mtime: ufs.Time{Sec: 1500000000, Nsec: 999999999},
		},
		Count: 3, Present: [MaxSlots]byte{1, 0, 1}, Marks: MarkSealed | MarkDamaged, Sum: 1<<63 + 5,
	}
	if !ufs1 {
		h.Attr.Birth, h.Attr.ExtSize, h.Attr.Mtime.Sec, h.Record = ufs.Time{Sec: 5, Nsec: 6}, 40, 1<<33, 1<<35
	}
	return h
}

func TestHeaderRoundTripAndEveryFlip(t *testing.T) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, ufs1 := range []bool{false, true} {
			want, record := fullHeader(order, ufs1), make([]byte, RecordSize)
			want.Encode(record)
			var got Header
			must(t, got.Decode(record))
			if diff := cmp.Diff(want, got); diff != "" || got.DataRecords() != 2 {
				t.Errorf("%v, UFS1 %v: %d data records; %s", order, ufs1, got.DataRecords(), diff)
			}
			for bit := range RecordSize * 8 {
				record[bit/8] ^= 1 << (bit % 8)
				if err := got.Decode(record); !errors.Is(err, ErrNotHeader) && !errors.Is(err, ErrHeaderChecksum) {
					t.Fatalf("%v, UFS1 %v: bit %d flipped: %v", order, ufs1, bit, err)
				}
				record[bit/8] ^= 1 << (bit % 8)
			}
		}
	}
}

// The offsets are those of dumprestore.h. Debian's restore reads the old times.
func TestHeaderFillsOldAndNewFields(t *testing.T) {
	h, record := fullHeader(binary.LittleEndian, false), make([]byte, RecordSize)
	h.Attr.Mtime.Sec, h.Record, h.Label = 1500000000, 77, strings.Repeat("x", 20)
	h.Encode(record)
	for at, want := range map[int]uint32{
		0: 4, 4: 1700000000, 8: 1600000000, 12: 3, 16: 77, 20: 9, 24: 0x19540119, 32: 0o104755, 44: 256,
		48: 1<<32 - 86400, 52: 1, 56: 1500000000, 60: 999999999, 72: 0xfedcba98, 76: 6, 80: 5, 96: 1500000000,
		104: 40, 132: 0x20001, 144: 4000000000, 148: 70000, 160: 3, 164: 0x010001, 688: 0x787878, 692: 12,
		888: 2, 892: 70, 896: 1700000000, 904: 1600000000, 912: 77, 920: 70,
	} {
		if got := binary.LittleEndian.Uint32(record[at:]); got != want {
			t.Errorf("word at %d is %#x, want %#x", at, got, want)
		}
	}
}
