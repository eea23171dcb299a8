package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// testFile is a File for one goroutine.
type testFile struct {
	t       *testing.T
	path    string
	limit   int64
	granted int64
	uses    int
	damage  int
	flags   map[bool]int // The file is opened with flags[write]. The wrong flags make system calls fail.
}

// newFile returns a file whose index, for epoch 1, holds the changes.
func newFile(t *testing.T, changes []Change) *testFile {
	f := &testFile{t: t, path: filepath.Join(t.TempDir(), "index"), limit: math.MaxInt64}
	f.flags = map[bool]int{false: os.O_RDONLY, true: os.O_RDWR}
	f.write(nil)
	testenv.Must(t, New(f, 1, false).Apply(changes))
	return f
}

func (f *testFile) Use(write bool, fn func(*os.File) error) error {
	file, err := os.OpenFile(f.path, f.flags[write], 0)
	if err != nil {
		return err
	}
	defer file.Close()
	f.uses++
	err = fn(file)
	if size := f.size(); size > max(f.granted, MinSize) {
		f.t.Errorf("the file grew to %d bytes, and was granted %d", size, f.granted)
	}
	return err
}

func (f *testFile) Grow(by int64) error {
	if by = min(by, f.limit-f.size()); by <= 0 {
		return ErrFull
	}
	f.granted = f.size() + by
	return os.Truncate(f.path, f.granted)
}

func (f *testFile) Damaged() { f.damage++ }

func (f *testFile) size() int64 {
	info, err := os.Stat(f.path)
	testenv.Must(f.t, err)
	return info.Size()
}

func (f *testFile) write(raw []byte) {
	f.granted, f.damage = int64(len(raw)), 0
	testenv.Must(f.t, os.WriteFile(f.path, raw, 0o600))
}

func all(t *testing.T, x *Index) (found []Entry) {
	t.Helper()
	testenv.Must(t, x.Walk(0, math.MaxUint64, func(entries []Entry) error {
		found = append(found, entries...)
		return nil
	}))
	return found
}

func entryFor(r *rand.Rand, key Key) Entry {
	return Entry{
		Key: key, Version: r.Uint64N(2) << 60, Stamp: r.Uint64N(2), Sum: r.Uint64N(2), Offset: r.Int64N(2) << 40,
		Size: 1 + r.Uint32N(MaxLength), Length: 1 + r.Uint32N(MaxLength), Used: uint16(r.Uint32N(3)), Class: Class(r.IntN(Classes)),
	}
}

func puts(count int) []Change {
	r, changes := rand.New(rand.NewPCG(1, 1)), make([]Change, count)
	for i := range changes {
		changes[i].Entry = entryFor(r, Key{Object: uint64(i)})
	}
	return changes
}

func TestBehavesLikeAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	someKey := func() Key {
		switch r.IntN(20) {
		case 0:
			return Key{Object: math.MaxUint64 * r.Uint64N(2), Part: math.MaxUint64 - r.Uint64N(2)}
		case 1, 2, 3:
			return Key{Object: 7, Part: r.Uint64N(3000) << 40} // Object 7 is a huge file.
		}
		return Key{Object: r.Uint64N(5000), Part: r.Uint64N(3)}
	}
	f, model := newFile(t, nil), map[Key]Entry{}
	x := New(f, 1, false)
	for round := range testenv.Scale(24, 200) {
		edits := map[Key]Change{}
		for range r.IntN(3000) {
			key := someKey()
			edits[key] = Change{entryFor(r, key), Op(max(r.IntN(9)-4, 0))}
		}
		changes := slices.Collect(maps.Values(edits))
		testenv.Must(t, x.Apply(changes))
		for _, c := range changes {
			model[c.Key] = c.On(model[c.Key])
		}
		keep := func(e Entry) bool { return e.Length != 0 }
		if from := r.Uint64N(5000); round%8 == 7 {
			keep = func(e Entry) bool { return e.Length != 0 && e.Object-from > 3000 }
			testenv.Must(t, x.Prune(keep))
		}
		maps.DeleteFunc(model, func(_ Key, e Entry) bool { return !keep(e) })
		if want := slices.SortedFunc(maps.Values(model), func(a, b Entry) int { return a.Compare(b.Key) }); !slices.Equal(all(t, x), want) {
			t.Fatalf("round %d: the entries differ", round)
		}
		keys, found := make([]Key, 50), make([]Entry, 50)
		for i := range keys {
			keys[i] = someKey()
		}
		testenv.Must(t, x.Lookup(keys, found))
		for i, key := range keys {
			if found[i] != model[key] {
				t.Fatalf("round %d: %v gives %+v, want %+v", round, key, found[i], model[key])
			}
		}
	}
}

func TestConditionalChangesKeepANewerEntry(t *testing.T) {
	old := Entry{Version: 1, Sum: 1, Length: 1, Offset: 100}
	other, moved := old, old
	other.Sum, moved.Offset = 2, 200
	edit := old
	edit.Stamp, edit.Used = 5, 5
	for _, op := range []Op{Drop, Restamp, Touch} {
		if got := (Change{edit, op}).On(other); got != other {
			t.Errorf("op %d made %+v", op, got)
		}
	}
	if (Change{old, Drop}).On(moved) != moved || (Change{old, Drop}).On(old) != (Entry{}) {
		t.Error("Drop does not go by the record's place")
	}
	if got := (Change{edit, Restamp}).On(moved); got.Stamp != 5 || got.Offset != 200 {
		t.Errorf("Restamp made %+v", got)
	}
}

func TestOnlyRisingLookupsReadAhead(t *testing.T) {
	changes := puts(200_000)
	f := newFile(t, changes)
	r := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		lookups, maxOpens, maxDecoded int
		place                         func(i int) int
	}{
		"rising":       {20_000, 10, 25_000, func(i int) int { return i }},
		"with gaps":    {1000, 30, 105_000, func(i int) int { return 100 * i }},
		"four streams": {20_000, 30, 40_000, func(i int) int { return i%4*50_000 + i/4 }},
		"random":       {1000, 1000, 60_000, func(int) int { return r.IntN(len(changes)) }},
	} {
		x, found, decoded := New(f, 1, false), []Entry{{}}, 0
		f.uses = 0
		for i := range c.lookups {
			want, uses := changes[c.place(i)].Entry, f.uses
			if testenv.Must(t, x.Lookup([]Key{want.Key}, found)); found[0] != want {
				t.Fatalf("got %+v, want %+v", found[0], want)
			}
			decoded += (f.uses - uses) * len(x.ranges[0].entries)
			for _, r := range x.ranges {
				r.loaded = time.Now() // No range expires, however slow the host is.
			}
		}
		if f.uses > c.maxOpens || decoded > c.maxDecoded {
			t.Errorf("%s: the file was opened %d times, and %d entries were decoded", name, f.uses, decoded)
		}
	}
}

func TestSystemErrorsDoNotEmptyTheFile(t *testing.T) {
	f := newFile(t, puts(10))
	x := New(f, 1, true)
	f.flags[true] = os.O_RDONLY // bbolt cannot lengthen the file, and reports that without an errno.
	if err := x.Apply(puts(60)); err == nil || f.damage != 0 {
		t.Errorf("got %v, after %d reports of damage", err, f.damage)
	}
	f.flags[true] = os.O_WRONLY // A rebuild can empty the file, but cannot read it first.
	if err := x.rebuild(); err == nil || len(all(t, x)) != 10 {
		t.Errorf("got %v, and %d entries are left", err, len(all(t, x)))
	}
}

func TestStopsAtTheRoomItIsGiven(t *testing.T) {
	f := newFile(t, nil)
	f.limit = 100 << 10
	x := New(f, 1, false)
	if err := x.Apply(puts(10000)); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
	testenv.Must(t, x.Apply(puts(100)))
}

func TestAnotherCacheFilesIndexIsNotUsed(t *testing.T) {
	f := newFile(t, puts(10))
	if _, err := New(f, 2, false).End(); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
	if found := all(t, New(f, 2, true)); len(found) != 0 || f.damage != 1 {
		t.Errorf("%d entries, after %d reports", len(found), f.damage)
	}
}

// pagesOfKind returns the pages of a file whose header has the given kind.
func pagesOfKind(raw []byte, kind uint16) (pages [][]byte) {
	for page := range slices.Chunk(raw, pageSize) {
		if native.Uint16(page[8:]) == kind {
			pages = append(pages, page)
		}
	}
	return pages
}

// Each of these pages would crash or hang bbolt if it were not checked first.
func TestDangerousPagesAreRebuiltAround(t *testing.T) {
	changes := puts(3000)
	f := newFile(t, changes)
	intact := testenv.ReadFile(t, f.path)
	for name, corrupt := range map[string]func(raw []byte){
		"a branch that leads to itself": func(raw []byte) {
			page := pagesOfKind(raw, branchPage)[0]
			copy(page[pageHeader+8:], page[:8])
		},
		"a leaf of terabytes": func(raw []byte) {
			native.PutUint32(pagesOfKind(raw, leafPage)[5][12:], math.MaxUint32)
		},
		"a free page far past the end": func(raw []byte) {
			for _, page := range pagesOfKind(raw, freelistPage) {
				native.PutUint16(page[10:], 1)
				native.PutUint64(page[pageHeader:], 1<<30)
			}
		},
		"an endless free list": func(raw []byte) {
			for _, page := range pagesOfKind(raw, freelistPage) {
				native.PutUint16(page[10:], longFreelist)
				native.PutUint64(page[pageHeader:], 1<<36)
			}
		},
	} {
		raw := bytes.Clone(intact)
		corrupt(raw)
		f.write(raw)
		x := New(f, 1, true)
		testenv.Must(t, x.Prune(func(e Entry) bool { return e.Object%100 != 0 }))
		if found := all(t, x); f.damage != 1 || len(found) < len(changes)*9/10 {
			t.Errorf("%s: %d entries are left, after %d reports", name, len(found), f.damage)
		}
	}
}

func TestRandomDamageNeverGivesAWrongEntry(t *testing.T) {
	changes := puts(2000)
	f := newFile(t, changes)
	testenv.Must(t, New(f, 1, false).Apply(changes[500:900]))
	intact := testenv.ReadFile(t, f.path)
	for trial := range uint64(testenv.Scale(40, 1000)) {
		r, raw := rand.New(rand.NewPCG(trial, 1)), bytes.Clone(intact)
		for range 1 + r.IntN(6) {
			raw[r.IntN(len(raw)/pageSize)*pageSize+r.IntN(32<<r.IntN(8))] ^= 1 << r.IntN(8)
		}
		f.write(raw)
		x := New(f, 1, true)
		testenv.Must(t, x.Apply(changes[1000:1100]))
		for _, e := range all(t, x) {
			if e != changes[e.Object].Entry {
				t.Fatalf("trial %d: %+v", trial, e)
			}
		}
		testenv.Must(t, x.Prune(func(Entry) bool { return true }))
		testenv.Must(t, x.Apply(changes))
		testenv.Must(t, x.Apply(changes)) // A rebuild halfway through may have lost the first half.
		f.damage = 0
		if found := all(t, x); len(found) != len(changes) || f.damage != 0 {
			t.Fatalf("trial %d: %d entries after healing, and %d reports", trial, len(found), f.damage)
		}
	}
}

// FuzzValue gives the parser values that have a valid checksum.
func FuzzValue(f *testing.F) {
	value := encodeValue(lastKey, merge(nil, nil, puts(3)))
	f.Add(value[:len(value)-sumSize])
	f.Add([]byte{0, 0, 0, 0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		entries, ok := decodeValue(nil, lastKey, binary.LittleEndian.AppendUint64(bytes.Clone(body), valueSum(lastKey, body)))
		if !ok {
			return
		}
		if again, _ := decodeValue(nil, lastKey, encodeValue(lastKey, entries)); !slices.Equal(again, entries) {
			t.Errorf("%+v came back as %+v", entries, again)
		}
	})
}

func FuzzNode(f *testing.F) {
	page := make([]byte, 64)
	native.PutUint16(page[8:], leafPage)
	native.PutUint16(page[10:], 1)
	native.PutUint32(page[pageHeader+4:], elementSize)
	native.PutUint32(page[pageHeader+8:], keySize)
	f.Add(page)
	f.Fuzz(func(t *testing.T, raw []byte) {
		if n := parseNode(raw); n != nil && (!slices.IsSortedFunc(n.keys, bytes.Compare) || len(n.keys) != len(n.values)+len(n.children)) {
			t.Errorf("accepted %+v", n)
		}
	})
}
