package tier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier/source"
)

func TestMain(m *testing.M) {
	diskcache.FileSystemSpace = func(int) (total, free int64, err error) { return 1 << 50, 1 << 49, nil }
	m.Run()
}

// disk is an image of random bytes, with a cache directory.
type disk struct {
	t         *testing.T
	path, dir string
	bytes     []byte
}

func newDisk(t *testing.T) *disk {
	d := &disk{t: t, path: filepath.Join(t.TempDir(), "image"), dir: filepath.Join(t.TempDir(), "cache")}
	d.fill(1)
	return d
}

func (d *disk) fill(seed byte) {
	d.bytes = make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(d.bytes)
	if err := os.WriteFile(d.path, d.bytes, 0o600); err != nil {
		d.t.Fatal(err)
	}
}

// open acts as a new process does. With planned, the page cache is not used, so
// that every miss goes through the elevator.
func (d *disk) open(ram int64, planned bool) *Volume {
	src, err := source.Open(d.path)
	if err != nil {
		d.t.Fatal(err)
	}
	c := Open(Options{RAM: ram, Dir: d.dir, Warn: func(line string) { d.t.Error(line) }})
	v := c.Volume("disk", src, VolumeOptions{Kind: "test"})
	if planned {
		v.resident.skip.Store(math.MaxInt32)
	}
	d.t.Cleanup(func() {
		c.Close()
		_ = src.Close()
	})
	return v
}

func (d *disk) want(p Piece) (data []byte) {
	for _, e := range p.Extents {
		data = append(data, d.bytes[e.Offset:][:e.Length]...)
	}
	return data
}

// scattered returns pieces of all sizes, whose extents overlap and are unaligned.
func (d *disk) scattered(count int, template Piece) (pieces []Piece, total int64) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		p := template
		p.Object = uint64(i)
		for range r.IntN(4) {
			length := 1 + r.Int64N(1<<r.IntN(19))
			p.Extents = append(p.Extents, Extent{Offset: r.Int64N(int64(len(d.bytes)) - length), Length: length})
		}
		pieces, total = append(pieces, p), total+p.length()
	}
	return pieces, total
}

func numbered(pieces []Piece) iter.Seq2[Piece, int] {
	return func(yield func(Piece, int) bool) {
		for i, p := range pieces {
			if !yield(p, i) {
				return
			}
		}
	}
}

func (d *disk) stream(v *Volume, pieces []Piece) {
	d.t.Helper()
	next := 0
	for i, r := range Stream(d.t.Context(), v, math.MaxInt64, numbered(pieces)) {
		if i != next || r.Err != nil || !bytes.Equal(r.Data, d.want(pieces[i])) {
			d.t.Errorf("result %d: piece %d, %d bytes, error %v: not the source's", next, i, len(r.Data), r.Err)
			return
		}
		next++
	}
	if next != len(pieces) {
		d.t.Errorf("%d results for %d pieces", next, len(pieces))
	}
}

func TestStreamIsRightColdAndWarm(t *testing.T) {
	for name, c := range map[string]struct {
		ram           int64
		once, planned bool
	}{
		"small window":           {MinRAM, true, true},
		"wide window":            {128 << 20, true, true},
		"from the page cache":    {128 << 20, true, false},
		"through a small tier":   {MinRAM, false, true},
		"through a roomy tier":   {128 << 20, false, false},
		"page cache, little RAM": {MinRAM, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			pieces, total := d.scattered(700, Piece{Once: c.once, Class: Small})
			cold := d.open(c.ram, c.planned)
			d.stream(cold, pieces)
			cold.Close()
			if s := cold.Stats(); s.MissBytes != total {
				t.Errorf("cold: %+v, want %d bytes missed", s, total)
			}
			if left := cold.cache.ram.Unreserved(); left != c.ram {
				t.Errorf("%d bytes are still reserved", c.ram-left)
			}
			warm := d.open(c.ram, c.planned)
			d.stream(warm, pieces)
			if s := warm.Stats(); s.DiskHitBytes != total || s.SourceReads != 0 {
				t.Errorf("warm: %+v, want %d bytes from the disk tier and no others", s, total)
			}
		})
	}
}

func TestNeighboursAreReadTogether(t *testing.T) {
	d := newDisk(t)
	var pieces []Piece
	for _, block := range rand.New(rand.NewPCG(3, 4)).Perm(batchPieces) {
		pieces = append(pieces, Piece{Key: Key{Object: uint64(block)}, Once: true, Extents: []Extent{{Offset: int64(block) * 8192, Length: 4096}}})
	}
	v := d.open(128<<20, true)
	d.stream(v, pieces)
	if reads := v.Stats().SourceReads; reads > 5 {
		t.Errorf("%d reads for 2 MiB with small gaps", reads)
	}
}

func TestTrust(t *testing.T) {
	for name, c := range map[string]struct {
		first, second Piece
		believed      bool
	}{
		"same version":              {Piece{Version: 1, Stamp: 1}, Piece{Version: 1, Stamp: 2}, true},
		"other version":             {Piece{Version: 1}, Piece{Version: 2}, false},
		"same stamp":                {Piece{Stamp: 1}, Piece{Stamp: 1, Trust: ByStamp}, true},
		"other stamp":               {Piece{Stamp: 1}, Piece{Stamp: 2, Trust: ByStamp}, false},
		"first kept out of disk":    {Piece{Trust: RAMOnly}, Piece{}, false},
		"second kept away from it":  {Piece{}, Piece{Trust: RAMOnly}, false},
		"other part of same object": {Piece{}, Piece{Key: Key{Part: 1}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			get := func(p Piece) []byte {
				v := d.open(MinRAM, false)
				defer v.Close()
				p.Extents = []Extent{{Offset: 5000, Length: 3000}}
				data, err := v.Get(t.Context(), p)
				if err != nil {
					t.Fatal(err)
				}
				return data
			}
			old := get(c.first)
			d.fill(2)
			want := d.bytes[5000:8000]
			if c.believed {
				want = old
			}
			if !bytes.Equal(get(c.second), want) {
				t.Errorf("the cached copy was believed: %t, want %t", !c.believed, c.believed)
			}
		})
	}
}

func TestNoPieceIsFetchedTwice(t *testing.T) {
	d := newDisk(t)
	pieces, total := d.scattered(300, Piece{})
	v := d.open(256<<20, true)
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() { d.stream(v, pieces) })
		readers.Go(func() { v.Prefetch(pieces) })
		readers.Go(func() {
			for _, p := range pieces {
				if data, err := v.Get(t.Context(), p); err != nil || !bytes.Equal(data, d.want(p)) {
					t.Errorf("piece %d: error %v, or not the source's", p.Object, err)
				}
			}
		})
	}
	readers.Wait()
	if missed := v.Stats().MissBytes; missed != total {
		t.Errorf("%d bytes were fetched for %d", missed, total)
	}
}

func TestAStreamCanBeLeft(t *testing.T) {
	d := newDisk(t)
	pieces, _ := d.scattered(700, Piece{Once: true})
	v := d.open(MinRAM, true)
	for i := range Stream(t.Context(), v, math.MaxInt64, numbered(pieces)) {
		if i == 10 {
			break
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, r := range Stream(ctx, v, math.MaxInt64, numbered(pieces)) {
		last = r.Err
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("a cancelled stream ended with %v", last)
	}
	d.stream(v, pieces)
}

func TestWhatCouldNotBeReadIsNotCached(t *testing.T) {
	d := newDisk(t)
	v := d.open(MinRAM, true)
	if err := os.Truncate(d.path, 4096); err != nil {
		t.Fatal(err)
	}
	p := Piece{Extents: []Extent{{Length: 8192}}}
	data, err := v.Get(t.Context(), p)
	if unread, ok := errors.AsType[*UnreadError](err); !ok || unread.Extents[0] != (Extent{4096, 4096}) || !errors.Is(err, io.EOF) || BadSector(err) {
		t.Fatalf("got %v, want the second half unread", err)
	}
	if !bytes.Equal(data, append(d.bytes[:4096:4096], make([]byte, 4096)...)) {
		t.Error("want the first half, then zeros")
	}
	d.fill(1)
	if data, err := v.Get(t.Context(), p); err != nil || !bytes.Equal(data, d.want(p)) {
		t.Errorf("a second try gave the first one's zeros, or %v", err)
	}
}

func TestGuard(t *testing.T) {
	d := newDisk(t)
	v := d.open(MinRAM, false)
	v.SetGuard(func() bool { return false })
	p := Piece{Extents: []Extent{{Length: 100}}}
	if _, err := v.Get(t.Context(), p); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v, want ErrChanged", err)
	}
	v.Close()
	next := d.open(MinRAM, false)
	if _, err := next.Get(t.Context(), p); err != nil || next.Stats().DiskHits != 0 {
		t.Errorf("a refused piece was stored, or %v", err)
	}
}

func TestOversizedPiece(t *testing.T) {
	v := newDisk(t).open(MinRAM, false)
	if _, err := v.Get(t.Context(), Piece{Extents: []Extent{{Length: MaxPiece + 1}}}); !errors.Is(err, errTooLong) {
		t.Errorf("got %v, want a refusal", err)
	}
}
