package tier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/warmdump/warmdump/diskcache"
)

func TestMain(m *testing.M) {
	diskcache.FileSystemSpace = func(int) (total, free int64, err error) { return 1 << 50, 1 << 49, nil }
	goleak.VerifyTestMain(m)
}

// disk is a source of random bytes, with a cache directory.
type disk struct {
	*fakeSource
	t   *testing.T
	dir string
}

func newDisk(t *testing.T) *disk {
	return &disk{t: t, fakeSource: newFakeSource(8<<20, 1), dir: filepath.Join(t.TempDir(), "cache")}
}

// open starts with an empty RAM tier, as a new process does.
func (d *disk) open(ram int64) *Volume {
	c := Open(Options{RAM: ram, Dir: d.dir, Warn: func(line string) { d.t.Error(line) }})
	d.t.Cleanup(c.Close)
	return c.Volume("disk", d.fakeSource, VolumeOptions{Kind: "test"})
}

func (d *disk) wantAllRAMBack(v *Volume) {
	d.t.Helper()
	if c := v.cache; c.Spare() != c.RAM() || c.ram.Unreserved() != c.RAM() {
		d.t.Errorf("%d bytes are still claimed, and %d reserved", c.RAM()-c.Spare(), c.RAM()-c.ram.Unreserved())
	}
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
			d.resident = !c.planned
			pieces, total := d.scattered(700, Piece{Once: c.once, Class: Small})
			cold := d.open(c.ram)
			d.stream(cold, pieces)
			cold.Close()
			if s := cold.Stats(); s.MissBytes != total {
				t.Errorf("cold: %+v, want %d bytes missed", s, total)
			}
			d.wantAllRAMBack(cold)
			warm := d.open(c.ram)
			d.stream(warm, pieces)
			if s := warm.Stats(); s.DiskHitBytes != total || s.SourceReads != 0 {
				t.Errorf("warm: %+v, want %d bytes from the disk tier and no others", s, total)
			}
		})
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
				v := d.open(MinRAM)
				defer v.Close()
				p.Extents = []Extent{{Offset: 5000, Length: 3000}}
				data, err := v.Get(t.Context(), p)
				if err != nil {
					t.Fatal(err)
				}
				return data
			}
			old := get(c.first)
			d.fakeSource = newFakeSource(len(d.bytes), 2)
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
	v := d.open(256 << 20)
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
	v := d.open(MinRAM)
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
	for cause, c := range map[error]struct {
		size int
		lost Extent
	}{io.EOF: {4096, Extent{4096, 4096}}, syscall.EIO: {8192, Extent{1024, 512}}} {
		d := newDisk(t)
		whole := d.bytes
		d.bytes, d.bad = whole[:c.size], c.lost
		v, p := d.open(MinRAM), Piece{Extents: []Extent{{Length: 8192}}}
		data, err := v.Get(t.Context(), p)
		if unread, ok := errors.AsType[*UnreadError](err); !ok || !slices.Equal(unread.Extents, []Extent{c.lost}) || !errors.Is(err, cause) {
			t.Fatalf("got %v, want %v unread for %v", err, c.lost, cause)
		}
		want := slices.Clone(whole[:8192])
		if clear(want[c.lost.Offset:][:c.lost.Length]); !bytes.Equal(data, want) || BadSector(err) == errors.Is(cause, io.EOF) {
			t.Errorf("%v: want zeros only for what was lost, and only EIO taken for a bad sector", cause)
		}
		d.bytes, d.bad = whole, Extent{}
		if data, err := v.Get(t.Context(), p); err != nil || !bytes.Equal(data, d.want(p)) {
			t.Errorf("a second try gave the first one's zeros, or %v", err)
		}
	}
}

func TestOnlyConfirmedPiecesAreCommitted(t *testing.T) {
	for name, c := range map[string]struct {
		stall bool
		hits  int64
	}{"a source that answers": {false, 1}, "a stalled source": {true, 0}} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			v, pieces := d.open(MinRAM), shuffled(2, 100, 4096, Piece{})
			read := make(chan struct{})
			v.SetRetention(Retention{
				Alive: func(_, _ uint64) bool { return true },
				Confirm: func(ctx context.Context, keys []Key, _ []uint64, keep []bool) {
					<-read
					_ = v.ReadSource(ctx, make([]byte, 512), 0)
					for i, key := range keys {
						keep[i] = key.Object == 0
					}
				},
			})
			if d.stream(v, pieces); c.stall {
				d.stall()
			}
			close(read)
			v.Close()
			d.fakeSource = newFakeSource(len(d.bytes), 1)
			next := d.open(MinRAM)
			if d.stream(next, pieces); next.Stats().DiskHits != c.hits {
				t.Errorf("%d pieces were committed, want %d", next.Stats().DiskHits, c.hits)
			}
		})
	}
}

func TestReadersGoOnWhenTheBudgetIsUsedUp(t *testing.T) {
	d := newDisk(t)
	v := d.open(MinRAM)
	reserved := v.cache.Spare()
	v.cache.Reserve(reserved)
	for _, p := range shuffled(20, 200<<10, 256<<10, Piece{Version: 1}) {
		if _, err := v.Get(t.Context(), p); err != nil || v.cache.Spare() != 0 {
			t.Fatalf("Get left the budget at %d, with error %v", v.cache.Spare(), err)
		}
	}
	d.stream(v, shuffled(20, 200<<10, 256<<10, Piece{Once: true}))
	v.cache.Reserve(-reserved)

	// A piece that arrives after Close cannot be stored, and must still give its memory back.
	v.Close()
	d.resident = true
	_, _ = v.Get(t.Context(), Piece{Version: 2, Extents: []Extent{{Length: 100}}})
	d.wantAllRAMBack(v)
}

func TestGuard(t *testing.T) {
	d := newDisk(t)
	v := d.open(MinRAM)
	v.SetGuard(func(context.Context) bool { return false })
	p := Piece{Extents: []Extent{{Length: 100}}}
	if _, err := v.Get(t.Context(), p); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v, want ErrChanged", err)
	}
	v.Close()
	next := d.open(MinRAM)
	if _, err := next.Get(t.Context(), p); err != nil || next.Stats().DiskHits != 0 {
		t.Errorf("a refused piece was stored, or %v", err)
	}
}

func TestOversizedPiece(t *testing.T) {
	v := newDisk(t).open(MinRAM)
	if _, err := v.Get(t.Context(), Piece{Extents: []Extent{{Length: MaxPiece + 1}}}); !errors.Is(err, errTooLong) {
		t.Errorf("got %v, want a refusal", err)
	}
}
