package tape

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

var writerInfo = Info{Date: time.Unix(1700000000, 0), Label: "none", Host: "backup", Order: binary.LittleEndian}

// memoryMedium is a Medium in memory. It calls room for the size of each volume.
type memoryMedium struct {
	t       *testing.T
	block   int
	room    func() int
	left    int
	volumes [][]byte
}

func memoryWriter(t *testing.T, blockKiB int, room func() int) (*Writer, *memoryMedium) {
	medium := &memoryMedium{t: t, block: blockKiB * RecordSize, room: room}
	_ = medium.NextVolume()
	w, _ := NewWriter(medium, writerInfo, blockKiB)
	return w, medium
}

var must = testenv.Must

func endless() int { return 1 << 30 }

func (s *memoryMedium) NextVolume() error {
	s.volumes, s.left = append(s.volumes, nil), s.room()
	return nil
}

func (s *memoryMedium) Write(p []byte) (int, error) {
	if len(p) == 0 || len(p)%s.block != 0 {
		s.t.Errorf("a write of %d bytes with blocks of %d", len(p), s.block)
	}
	n := min(len(p), s.left)
	s.left -= n
	s.volumes[len(s.volumes)-1] = append(s.volumes[len(s.volumes)-1], p[:n]...)
	if n < len(p) {
		return n, ErrVolumeFull
	}
	return n, nil
}

type inputFile struct {
	attr     ufs.Attr
	spans    []ufs.Span
	contents []byte // Holes appear as zeros.
	area     []byte
	damaged  bool
}

// randomFile returns a file whose size is near a limit of the format, with holes of any multiple of 512 bytes.
func randomFile(r *rand.Rand, ino ufs.Ino, large bool) inputFile {
	sizes := []int{0, 0, 512, 1024, 5000, 40 << 10}
	if large {
		sizes = []int{509 << 10, 511 << 10, 512 << 10, 1024 << 10}
	}
	size := max(0, sizes[r.IntN(len(sizes))]+r.IntN(3)-1)
	f := inputFile{contents: make([]byte, size), area: make([]byte, []int{0, 0, 24, 1024, 3000}[r.IntN(5)]), damaged: r.IntN(4) == 0}
	f.attr = ufs.Attr{Ino: ino, Mode: ufs.TypeFile | 0o644, Size: int64(size), ExtSize: int32(len(f.area)), UID: r.Uint32()}
	noise := rand.NewChaCha8([32]byte{byte(r.Uint32())})
	_, _ = noise.Read(f.area)
	longest, holes := []int{2, 9, 1200}[r.IntN(3)], r.IntN(3)
	for at := 0; at < size; {
		length := min(size-at, (1+r.IntN(longest))*512)
		if r.IntN(3) >= holes {
			f.spans = append(f.spans, ufs.Span{Offset: int64(at), Length: int64(length)})
			_, _ = noise.Read(f.contents[at : at+length])
		}
		at += length
	}
	return f
}

func (f *inputFile) writeTo(w *Writer) error {
	_ = w.Begin(&f.attr)
	for spans := range slices.Chunk(f.spans, 3) {
		var data []byte
		for _, s := range spans {
			data = append(data, f.contents[s.Offset:][:s.Length]...)
		}
		_ = w.Data(spans, data)
	}
	if len(f.area) > 0 {
		_ = w.Attrs(f.area)
	}
	return w.End(f.damaged)
}

// entry is a header with its data, joined across volumes.
type entry struct {
	Header
	data []byte
}

// walkVolumes checks the volumes, the headers and the seal. It returns the maps and files, and the number of records.
func walkVolumes(t *testing.T, volumes [][]byte) (entries []entry, number int64) {
	t.Helper()
	owed, final, again := 0, false, make([]byte, RecordSize)
	// The seal is computed independently here, as docs/archive-format.md defines it.
	var sealed uint64
	var chunk []byte
	seal := func() uint64 {
		return xxh3.Hash(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, sealed), xxh3.Hash(chunk)))
	}
	for v, volume := range volumes {
		first := number
		for record := range slices.Chunk(volume[:len(volume)/RecordSize*RecordSize], RecordSize) {
			var h Header
			if final {
				t.Fatalf("record %d follows the final one", number)
			} else if owed > 0 && number != first {
				last := &entries[len(entries)-1]
				last.data, owed = append(last.data, record...), owed-1
			} else if err := h.Decode(record); err != nil {
				t.Fatalf("record %d: %v", number, err)
			} else if h.Encode(again); !bytes.Equal(again, record) {
				t.Fatalf("record %d has stale bytes", number)
			} else if h.Record != number || h.Volume != v+1 || h.FirstRecord != first || (h.Kind == KindVolume) != (number == first) ||
				h.Flags&FlagNewInodes == 0 || h.Marks&MarkSealed == 0 || !h.Date.Equal(writerInfo.Date) {
				t.Fatalf("record %d, on volume %d from record %d: %+v", number, v+1, first, h)
			}
			switch h.Kind {
			case 0:
			case KindVolume:
				if v > 0 && h.Count != owed || h.Flags&FlagNewHeader == 0 {
					t.Fatalf("volume %d begins with %d data records: %+v", v+1, owed, h)
				}
			case KindEnd:
				if final = h.Marks&MarkFinal != 0; h.Sum != seal() {
					t.Fatalf("record %d has the wrong seal", number)
				}
			default:
				entries, owed = append(entries, entry{Header: h}), h.DataRecords()
			}
			if chunk = append(chunk, record...); len(chunk) == 64*RecordSize {
				sealed, chunk = seal(), chunk[:0]
			}
			number++
		}
	}
	if !final {
		t.Fatal("no final record")
	}
	return entries, number
}

// checkFile compares the first entries with f, and returns the remaining entries.
func checkFile(t *testing.T, f *inputFile, entries []entry) []entry {
	t.Helper()
	dataSlots := int(records(f.attr.Size))
	present := make([]byte, dataSlots)
	for _, s := range f.spans {
		for slot := s.Offset / RecordSize; slot < records(s.Offset+s.Length); slot++ {
			present[slot] = 1
		}
	}
	if dataSlots > 0 {
		present[dataSlots-1] = 1
	}
	present = append(present, allPresent[:records(int64(len(f.area)))]...)
	want := make([]byte, len(present)*RecordSize)
	copy(want, f.contents)
	copy(want[dataSlots*RecordSize:], f.area)

	for slot, kind := 0, KindInode; kind == KindInode || slot < len(present); kind = KindMore {
		e := entries[0]
		entries = entries[1:]
		if e.Kind != kind || e.Attr != f.attr || kind == KindMore && slot >= dataSlots {
			t.Fatalf("inode %d, slot %d of %d with data: %+v", f.attr.Ino, slot, dataSlots, e.Header)
		}
		if !bytes.Equal(e.Present[:e.Count], present[slot:][:e.Count]) || bytes.Contains(e.Present[e.Count:], []byte{1}) {
			t.Fatalf("inode %d, from slot %d: wrong slots are present", f.attr.Ino, slot)
		}
		for _, isPresent := range e.Present[:e.Count] {
			if isPresent == 1 {
				if !bytes.HasPrefix(e.data, want[slot*RecordSize:][:RecordSize]) {
					t.Fatalf("inode %d: slot %d is wrong", f.attr.Ino, slot)
				}
				e.data = e.data[RecordSize:]
			}
			slot++
		}
		if marked := e.Marks&MarkDamaged != 0; marked != (f.damaged && slot == len(present)) {
			t.Fatalf("inode %d, up to slot %d: damage mark %v", f.attr.Ino, slot, marked)
		}
	}
	return entries
}

func TestWriterAtAnyBlockAndVolumeSize(t *testing.T) {
	for seed := range uint64(testenv.Scale(60, 3000)) {
		r := rand.New(rand.NewPCG(seed, 1))
		blockKiB := []int{1, 2, 10, 64, 1000}[seed%5]
		w, medium := memoryWriter(t, blockKiB, []func() int{
			endless,
			func() int { return (2 + r.IntN(40)) * blockKiB * RecordSize },
			func() int { return (2*blockKiB + 2 + r.IntN(400)) * 512 },
		}[seed%3])
		inUse := ufs.Bitmap(bytes.Repeat([]byte{0xa5}, []int{1, 1024, 3000, 600 << 10}[r.IntN(4)]))
		_ = w.Maps(inUse, inUse[:1])
		files := make([]inputFile, 12)
		for i := range files {
			files[i] = randomFile(r, ufs.Ino(i+2), i%5 == 3)
			_ = files[i].writeTo(w)
		}
		t.Logf("seed %d", seed)
		must(t, w.Close())

		entries, total := walkVolumes(t, medium.volumes)
		if w.Records() != total || w.Volumes() != len(medium.volumes) {
			t.Fatalf("counted %d records on %d volumes, wrote %d on %d", w.Records(), w.Volumes(), total, len(medium.volumes))
		}
		for i, kind := range []Kind{KindInUseMap, KindDumpedMap} {
			want := make([]byte, records(int64(len(inUse)))*RecordSize)
			copy(want, []ufs.Bitmap{inUse, inUse[:1]}[i])
			if e := entries[i]; e.Kind != kind || !bytes.Equal(e.data, want) || e.Present != [MaxSlots]byte{} {
				t.Fatalf("map %d is wrong", i)
			}
		}
		entries = entries[2:]
		for i := range files {
			entries = checkFile(t, &files[i], entries)
		}
		if len(entries) > 0 {
			t.Fatalf("%d headers too many", len(entries))
		}
	}
}

func TestWriterVolumeEndsAnywhereInTheLastBlock(t *testing.T) {
	for room := 10 * RecordSize; room <= 21*RecordSize; room += 512 {
		w, medium := memoryWriter(t, 10, func() int { return room })
		f := inputFile{attr: ufs.Attr{Ino: 2, Mode: ufs.TypeFile, Size: 7000}, spans: []ufs.Span{{Length: 7000}}, contents: bytes.Repeat([]byte("x"), 7000)}
		if err := errors.Join(w.Maps(nil, nil), f.writeTo(w), w.Close()); err != nil {
			t.Fatalf("volumes of %d bytes: %v", room, err)
		}
		entries, _ := walkVolumes(t, medium.volumes)
		checkFile(t, &f, entries[2:])
	}
}

func TestWriterSwapsBigEndianDirectoriesAndAttributes(t *testing.T) {
	archive := func(order binary.ByteOrder) []byte {
		dir, area := make([]byte, 3*512), make([]byte, 40)
		for at := 0; at < len(dir); at += 256 {
			order.PutUint32(dir[at:], uint32(at+2))
			order.PutUint16(dir[at+4:], 256)
			copy(dir[at+6:], "\x08\x04name")
		}
		order.PutUint32(area, 16)
		copy(area[4:], "\x01\x00\x01a12345678")
		order.PutUint32(area[16:], 24)
		info, out := writerInfo, new(bytes.Buffer)
		info.Order, info.UFS1 = order, order == binary.BigEndian
		w, _ := NewWriter(SingleVolume(out), info, 10)
		f := inputFile{attr: ufs.Attr{Ino: 2, Mode: ufs.TypeDir, Size: 1536, ExtSize: 40}, spans: []ufs.Span{{Length: 512}, {Offset: 512, Length: 1024}}, contents: dir, area: area}
		if err := errors.Join(f.writeTo(w), w.Close()); err != nil || order.Uint32(area) != 16 {
			t.Fatalf("%v; the caller's area begins %x", err, area[:4])
		}
		return out.Bytes()
	}
	if !bytes.Equal(archive(binary.BigEndian), archive(binary.LittleEndian)) {
		t.Error("the archive depends on the volume's byte order")
	}
}

func TestWriterEstimates(t *testing.T) {
	for _, c := range []struct {
		attr  ufs.Attr
		dense bool
	}{
		{ufs.Attr{Mode: ufs.TypeFile}, true},
		{ufs.Attr{Mode: ufs.TypeChar, Size: 5000, ExtSize: 8}, false},
		{ufs.Attr{Mode: ufs.TypeFile, Size: 512 << 10, ExtSize: 8}, true},
		{ufs.Attr{Mode: ufs.TypeFile, Size: 1 << 20}, true},
		{ufs.Attr{Mode: ufs.TypeFile, Size: int64(testenv.Scale(1, 512)) << 30}, false},
	} {
		f, allocated := inputFile{attr: c.attr, area: make([]byte, c.attr.ExtSize)}, int64(c.attr.ExtSize)
		if c.dense {
			f.spans, f.contents, allocated = []ufs.Span{{Length: c.attr.Size}}, make([]byte, c.attr.Size), allocated+c.attr.Size
		}
		w, _ := NewWriter(SingleVolume(io.Discard), writerInfo, 1)
		must(t, w.Maps(ufs.NewBitmap(9000), nil), f.writeTo(w), w.Close())
		if want := FixedRecords(9000, 1) + FileRecords(&c.attr, allocated); w.Records() != want {
			t.Errorf("%+v: %d records, estimated %d", c.attr, w.Records(), want)
		}
	}
}

func TestWriterRefusesMisuse(t *testing.T) {
	data := make([]byte, 512)
	for want, misuse := range map[string]func(w *Writer) error{
		"out of order": func(w *Writer) error {
			return w.Data([]ufs.Span{{Offset: 1024, Length: 256}, {Offset: 512, Length: 256}}, data)
		},
		"out of range":      func(w *Writer) error { return w.Data([]ufs.Span{{Offset: 2048, Length: 512}}, data) },
		"outside its spans": func(w *Writer) error { return w.Data([]ufs.Span{{Length: 100}}, data) },
		"wrong size":        func(w *Writer) error { return w.Attrs(data) },
		"missing":           func(w *Writer) error { return w.End(false) },
		"not ended":         func(w *Writer) error { return w.Close() },
		"no file":           func(w *Writer) error { _ = w.End(true); return w.End(true) },
		"size is out":       func(w *Writer) error { _ = w.End(true); return w.Begin(&ufs.Attr{Mode: ufs.TypeFile, Size: -1}) },
	} {
		var out bytes.Buffer
		w, _ := NewWriter(SingleVolume(&out), writerInfo, 1)
		_ = w.Begin(&ufs.Attr{Ino: 7, Mode: ufs.TypeFile, Size: 2100, ExtSize: 8})
		err := misuse(w)
		if err == nil || !strings.Contains(err.Error(), want) || !errors.Is(w.Close(), err) || out.Len() > 0 {
			t.Errorf("want %q and no archive, got %v and %d bytes", want, err, out.Len())
		}
	}
}

func TestWriterGivesUpOnVolumesWithNoRoom(t *testing.T) {
	for _, room := range []int{0, RecordSize, 9 * RecordSize} {
		w, _ := memoryWriter(t, 10, func() int { return room })
		if err := w.Close(); err == nil || !strings.Contains(err.Error(), "no room") {
			t.Errorf("volumes of %d bytes: %v", room, err)
		}
	}
}

func TestWriterDoesNotAllocate(t *testing.T) {
	w, _ := NewWriter(SingleVolume(io.Discard), writerInfo, 10)
	attr, data := ufs.Attr{Mode: ufs.TypeFile, Size: 1 << 20}, make([]byte, 50000)
	if n := testing.AllocsPerRun(100, func() {
		_, _, _ = w.Begin(&attr), w.Data([]ufs.Span{{Length: 50000}}, data), w.End(false)
	}); n > 0 || w.Close() != nil {
		t.Errorf("%v allocations a file", n)
	}
}

func BenchmarkWriter(b *testing.B) {
	for _, c := range []struct {
		name       string
		size, data int64
	}{{"empty", 0, 0}, {"45KiB", 45 << 10, 45 << 10}, {"8MiB", 8 << 20, 8 << 20}, {"512GiB-hole", 512 << 30, 0}} {
		b.Run(c.name, func(b *testing.B) {
			w, _ := NewWriter(SingleVolume(io.Discard), writerInfo, 10)
			attr, data := ufs.Attr{Mode: ufs.TypeFile, Size: c.size}, make([]byte, 256<<10)
			b.SetBytes(FileRecords(&attr, c.data) * RecordSize)
			for b.Loop() {
				_ = w.Begin(&attr)
				for at := int64(0); at < c.data; at += int64(len(data)) {
					n := min(c.data-at, int64(len(data)))
					_ = w.Data([]ufs.Span{{Offset: at, Length: n}}, data[:n])
				}
				if err := w.End(false); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
