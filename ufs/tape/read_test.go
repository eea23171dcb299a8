package tape

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/warmdump/warmdump/ufs"
)

// stockDump lays out records as the BSD dumps do. It writes no seal, and leaves stale bytes in unused space.
type stockDump struct {
	Header
	volumes [][]byte
	limit   int // A volume holds this many records. Zero means no limit.
}

func newStockDump(order binary.ByteOrder, ufs1 bool, limit int) *stockDump {
	s := &stockDump{limit: limit}
	s.Info = Info{Date: time.Unix(1e9, 0), Order: order, UFS1: ufs1}
	if ufs1 {
		s.Flags = FlagNewInodes
	}
	s.newVolume()
	for _, kind := range []Kind{KindInUseMap, KindDumpedMap} {
		s.header(kind, "1")
		s.data([]byte{0x1e})
	}
	return s
}

func (s *stockDump) newVolume() {
	s.Volume++
	h := s.Header
	h.Kind, h.FirstRecord = KindVolume, s.Record
	s.volumes = append(s.volumes, make([]byte, RecordSize))
	h.Encode(s.volumes[s.Volume-1])
	s.Record++
}

func (s *stockDump) record() []byte {
	if len(s.volumes[s.Volume-1]) == s.limit*RecordSize {
		s.newVolume()
	}
	v := &s.volumes[s.Volume-1]
	*v = append(*v, bytes.Repeat([]byte{'?'}, RecordSize)...)
	s.Record++
	return (*v)[len(*v)-RecordSize:]
}

func (s *stockDump) header(kind Kind, slots string) {
	record := s.record()
	s.Kind, s.Count = kind, len(slots)
	for i := range slots {
		s.Present[i] = slots[i] - '0'
	}
	h := s.Header
	h.Record--
	h.Encode(record)
}

func (s *stockDump) data(data []byte) {
	for part := range slices.Chunk(data, RecordSize) {
		copy(s.record(), part)
	}
}

func (s *stockDump) file(a ufs.Attr, slots string, data []byte) {
	s.Attr = a
	s.header(KindInode, slots)
	s.data(data)
}

// wholeFile is a file that a Reader returned, with its contents.
type wholeFile struct {
	*File
	contents string // Holes appear as '_', except for a trailing one.
}

func readVolumes(t *testing.T, volumes ...[]byte) (files []wholeFile, faults string) {
	t.Helper()
	var open []*Volume
	for i, data := range volumes {
		v, err := NewVolume(fmt.Sprint("v", i+1), iotest.HalfReader(bytes.NewReader(data)))
		if err != nil {
			return nil, err.Error()
		}
		defer v.Close()
		open = append(open, v)
	}
	r := NewReader(t.Context(), open, func(err error) { faults += err.Error() + "\n" })
	defer r.Close()
	for f := r.Next(); f != nil; f = r.Next() {
		var contents string
		for offset, data := range r.Data() {
			contents += strings.Repeat("_", int(offset)-len(contents)) + string(data)
		}
		files = append(files, wholeFile{f, contents})
	}
	return files, faults
}

// kib returns a KiB of each letter.
func kib(letters string) (out string) {
	for _, c := range letters {
		out += strings.Repeat(string(c), RecordSize)
	}
	return out
}

func stockFiles(order binary.ByteOrder, ufs1 bool, limit int) (volumes [][]byte, want []string) {
	s := newStockDump(order, ufs1, limit)
	// The files have a last fragment that is dumped whole, inner and trailing holes, a short link and a device.
	s.file(ufs.Attr{Ino: 3, Mode: ufs.TypeFile, Size: 5}, "1111", []byte(kib("abcd")))
	s.file(ufs.Attr{Ino: 4, Mode: ufs.TypeFile, Size: 7 << 10}, "101", []byte(kib("ef")))
	s.header(KindMore, "0110")
	s.data([]byte(kib("gh")))
	s.file(ufs.Attr{Ino: 5, Mode: ufs.TypeSymlink, Size: 2}, "1", []byte("to\x00"))
	s.file(ufs.Attr{Ino: 6, Mode: ufs.TypeChar, Rdev: 3<<8 | 7}, "", nil)
	s.header(KindEnd, "")
	return s.volumes, []string{"aaaaa", kib("e_f_gh"), "to", ""}
}

// checkContents checks that the volumes read without a fault and hold files with these contents, which it returns.
func checkContents(t *testing.T, want []string, volumes ...[]byte) []wholeFile {
	t.Helper()
	files, faults := readVolumes(t, volumes...)
	if faults != "" || len(files) != len(want) {
		t.Fatalf("%d files, want %d; faults: %s", len(files), len(want), faults)
	}
	for i, f := range files {
		if f.contents != want[i] || f.Loss != nil {
			t.Errorf("inode %d: wrong contents, or loss %v", f.Ino, f.Loss)
		}
	}
	return files
}

func TestReadStockArchivesOfEveryFormAndVolumeSize(t *testing.T) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, ufs1 := range []bool{false, true} {
			for _, limit := range []int{0, 2, 3, 4, 5, 7, 11} {
				volumes, want := stockFiles(order, ufs1, limit)
				if dev := checkContents(t, want, volumes...)[3]; dev.Major != 3 || dev.Minor != 7 {
					t.Errorf("device %d,%d", dev.Major, dev.Minor)
				}
			}
		}
	}
}

func TestReadIgnoresWhatTheNextVolumeRepeats(t *testing.T) {
	volumes, want := stockFiles(binary.LittleEndian, false, 7)
	volumes[0] = append(volumes[0], volumes[1][1024:2500]...)
	checkContents(t, want, volumes...)
}

func TestReadAttributesInTheLastHeaderOrTheirOwn(t *testing.T) {
	area := []byte("\x00\x00\x00\x10\x01\x05\x01kval\x00\x00\x00\x00\x00")
	s := newStockDump(binary.BigEndian, false, 0)
	s.file(ufs.Attr{Ino: 3, Mode: ufs.TypeFile, Size: 1, ExtSize: 16}, "11", append([]byte(kib("a")), area...))
	s.file(ufs.Attr{Ino: 4, Mode: ufs.TypeFile, Size: 1, ExtSize: 16}, "1", []byte("b"))
	s.header(KindMore, "1111")
	s.data(append(area, kib("xyz")...))
	s.header(KindEnd, "")
	for _, f := range checkContents(t, []string{"a", "b"}, s.volumes...) {
		if got := fmt.Sprintf("%s", f.Attributes); got != "[{user.k val}]" {
			t.Errorf("inode %d has attributes %s", f.Ino, got)
		}
	}
}

func TestReadGoesOnAfterDamage(t *testing.T) {
	record := func(n int) int { return n * RecordSize }
	for _, c := range []struct {
		name         string
		limit        int
		damage       func(v [][]byte) [][]byte
		fault, files string // files lists the inodes that are read, with ! after an incomplete one.
	}{
		{"volume header", 0, func(v [][]byte) [][]byte { v[0][24]++; return v }, "record 0: not a dump header", "3456"},
		{"map header", 0, func(v [][]byte) [][]byte { v[0][record(3)+160]++; return v }, "record 3: bad header checksum", "3456"},
		{"file header", 0, func(v [][]byte) [][]byte { v[0][record(10)+40]++; return v }, "record 10: bad header checksum", "356"},
		{"continuation", 0, func(v [][]byte) [][]byte { v[0][record(13)]++; return v }, "record 13: bad header checksum", "34!56"},
		{"lost records", 0, func(v [][]byte) [][]byte { v[0] = slices.Delete(v[0], record(13), record(16)); return v },
			"record 13 is numbered 16", "34!56"},
		{"cut", 0, func(v [][]byte) [][]byte { v[0] = v[0][:record(12)+5]; return v }, "cut off after 12 records", "34!"},
		{"short volume", 12, func(v [][]byte) [][]byte { v[0] = v[0][:record(11)]; return v }, "ends before record 11", "34!56"},
		{"lost volume", 6, func(v [][]byte) [][]byte { return slices.Delete(v, 1, 2) }, "volume 2, which follows", "3!56"},
		{"lost last volume", 12, func(v [][]byte) [][]byte { return v[:1] }, "volume 2 is missing", "34!"},
	} {
		volumes, _ := stockFiles(binary.LittleEndian, false, c.limit)
		files, faults := readVolumes(t, c.damage(volumes)...)
		var got string
		for _, f := range files {
			if got += fmt.Sprint(f.Ino); errors.Is(f.Loss, ErrIncomplete) {
				got += "!"
			}
		}
		if got != c.files || !strings.Contains(faults, c.fault) || strings.Count(faults, "\n") != 1 {
			t.Errorf("%s: read %s, want %s; faults:\n%s", c.name, got, c.files, faults)
		}
	}
}

func TestReadDoesNotResynchroniseInAnArchivedArchive(t *testing.T) {
	inner, _ := stockFiles(binary.LittleEndian, false, 0)
	s := &stockDump{}
	s.Info = Info{Date: time.Unix(2e9, 0), Order: binary.LittleEndian}
	s.newVolume()
	s.file(ufs.Attr{Ino: 8, Mode: ufs.TypeFile, Size: int64(len(inner[0]))}, strings.Repeat("1", len(inner[0])>>10), inner[0])
	s.file(ufs.Attr{Ino: 9, Mode: ufs.TypeFIFO}, "", nil)
	s.header(KindEnd, "")
	s.volumes[0][RecordSize+40]++
	if files, faults := readVolumes(t, s.volumes...); len(files) != 1 || files[0].Ino != 9 {
		t.Errorf("read %d files; faults:\n%s", len(files), faults)
	}
}

func TestReadCompressedVolumesAndEveryCutOfThem(t *testing.T) {
	volumes, want := stockFiles(binary.LittleEndian, false, 0)
	for name, open := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		var packed bytes.Buffer
		w := open(&packed)
		_, err := w.Write(volumes[0])
		must(t, err, w.Close())
		checkContents(t, want, packed.Bytes())
		for size := range packed.Len() {
			if _, faults := readVolumes(t, packed.Bytes()[:size]); faults == "" {
				t.Errorf("%s: a cut at %d of %d went unnoticed", name, size, packed.Len())
			}
		}
	}
}

func TestReadEndsWhenCancelledOnASilentPipe(t *testing.T) {
	volumes, _ := stockFiles(binary.LittleEndian, false, 0)
	silent, w := io.Pipe()
	defer w.Close()
	v, err := NewVolume("pipe", io.MultiReader(bytes.NewReader(volumes[0][:4096]), silent))
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r := NewReader(ctx, []*Volume{v}, func(err error) { t.Error(err) })
	if f := r.Next(); f != nil {
		t.Errorf("read inode %d", f.Ino)
	}
}

// FuzzReader repairs the header checksums of its input, since they would otherwise reject nearly every mutation.
func FuzzReader(f *testing.F) {
	for _, ufs1 := range []bool{false, true} {
		volumes, _ := stockFiles(binary.LittleEndian, ufs1, 0)
		f.Add(volumes[0], uint16(0), uint32(0))
		for _, at := range []uint16{1024 + 160, 5<<10 + 44, 5<<10 + 104, 5<<10 + 160, 10<<10 + 16, 896} {
			f.Add(volumes[0], at, uint32(0x7fffffff))
			f.Add(volumes[0], at, uint32(0x7ffff))
		}
	}
	f.Fuzz(func(t *testing.T, archive []byte, at uint16, word uint32) {
		if archive = slices.Clone(archive); word != 0 && int(at)+4 <= len(archive) {
			le.PutUint32(archive[at:], word)
		}
		for record := range slices.Chunk(archive[:len(archive)&^1023], RecordSize) {
			sum := uint32(84446)
			for w := range slices.Chunk(record, 4) {
				sum -= le.Uint32(w)
			}
			le.PutUint32(record[28:], le.Uint32(record[28:])+sum)
		}
		v, err := NewVolume("fuzz", bytes.NewReader(archive))
		if err != nil {
			return
		}
		defer v.Close()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r := NewReader(t.Context(), []*Volume{v}, func(error) {})
		defer r.Close()
		for file := r.Next(); file != nil; file = r.Next() {
			end := int64(0)
			for offset, data := range r.Data() {
				if offset < end || offset+int64(len(data)) > file.Size {
					t.Fatalf("%d bytes at %d, after %d, in a file of %d", len(data), offset, end, file.Size)
				}
				end = offset + int64(len(data))
			}
		}
		runtime.ReadMemStats(&after)
		// Other tests' goroutines may allocate too, so only a fuzzing run applies the cap.
		if used := after.TotalAlloc - before.TotalAlloc; fuzzing() && used > 32<<20+uint64(64*len(archive)) {
			t.Fatalf("allocated %d bytes for an archive of %d", used, len(archive))
		}
	})
}

func fuzzing() bool { return flag.Lookup("test.fuzzworker").Value.String() == "true" }
