package tape

import (
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestSealCatchesFlipsAndCuts(t *testing.T) {
	readsWithoutFault := func(volumes [][]byte) bool {
		_, faults := readVolumes(t, volumes...)
		return faults == ""
	}
	w, medium := memoryWriter(t, 4, func() int { return 8 * RecordSize })
	inodes := ufs.NewBitmap(8)
	inodes.Set(3)
	f := inputFile{attr: ufs.Attr{Ino: 3, Mode: ufs.TypeFile, Size: 5500}, spans: []ufs.Span{{Length: 5500}}, contents: make([]byte, 5500)}
	must(t, w.Maps(inodes, inodes), f.writeTo(w), w.Close())
	volumes := medium.volumes // The second volume has data, and then three end records.
	if len(volumes) != 2 || !readsWithoutFault(volumes) {
		t.Fatalf("%d volumes, or a fault in the undamaged archive", len(volumes))
	}
	for v, volume := range volumes {
		for bit := range len(volume) * 8 {
			stride := testenv.Scale(499, 1)
			if bit/8%RecordSize >= atSignature {
				stride = testenv.Scale(7, 1)
			}
			if bit%stride == 0 {
				volume[bit/8] ^= 1 << (bit % 8)
				if readsWithoutFault(volumes) {
					t.Fatalf("volume %d: bit %d was flipped unnoticed", v+1, bit)
				}
				volume[bit/8] ^= 1 << (bit % 8)
			}
		}
		for size := 0; size < len(volume); size += testenv.Scale(256, 1) {
			cut := slices.Clone(volumes)
			if cut[v] = volume[:size]; readsWithoutFault(cut) {
				t.Fatalf("volume %d was cut to %d bytes unnoticed", v+1, size)
			}
		}
	}
	if readsWithoutFault(volumes[:1]) {
		t.Error("a missing volume went unnoticed")
	}
}
