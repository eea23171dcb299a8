package dump

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
)

// FuzzCensus also tries its input with a valid checksum, to reach the code behind that check.
func FuzzCensus(f *testing.F) {
	header := append([]byte(censusMagic+"\x01"), make([]byte, censusHeader-9)...)
	f.Add(header)
	f.Add(slices.Concat(header, []byte("\x04marked\x00\x03marked\x02")))
	f.Add(slices.Concat(header, []byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01marked\x80")))
	f.Add(slices.Concat([]byte(censusMagic+"\x02"), header[9:], []byte("\x04longmark\x00\x03longmark\x02")))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseCensus(data)
		c, err := parseCensus(binary.LittleEndian.AppendUint64(slices.Clone(data), xxh3.Hash(data)))
		if err != nil {
			return
		}
		listed := 0
		for ino := ufs.Ino(ufs.RootIno); ino < 300; ino++ {
			if c.seek(ino) {
				listed++
			}
		}
		if listed*(1+c.markBytes) > len(data)-censusHeader {
			t.Errorf("%d bytes list %d inodes", len(data), listed)
		}
	})
}
