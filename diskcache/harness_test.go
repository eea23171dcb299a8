package diskcache

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warmdump/warmdump/index"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const (
	KiB = 1 << 10
	MiB = 1 << 20
)

func TestMain(m *testing.M) {
	FileSystemSpace = func(int) (int64, int64, error) { return 1 << 50, 1 << 49, nil }
	m.Run()
}

// noise returns the incompressible bytes that pieces are taken from.
var noise = sync.OnceValue(func() []byte {
	out := make([]byte, 2*MaxItem)
	_, _ = rand.NewChaCha8([32]byte{}).Read(out)
	return out
})

// piece is one part of a synthetic volume. Its fields determine its bytes.
type piece struct {
	key            Key
	version, stamp uint64
	class          Class
	length         int
	text           bool   // The bytes are compressible.
	edit           uint64 // Another edit gives other bytes under the same version.
}

func (p piece) data() []byte {
	seed := rand.NewPCG(p.key.Object<<20^p.key.Part, p.version<<8^p.edit).Uint64()
	if p.text {
		return bytes.Repeat(binary.BigEndian.AppendUint64([]byte("some text "), seed), p.length/18+1)[:p.length]
	}
	return noise()[seed%MaxItem:][:p.length]
}

// files returns count objects, numbered from first, each of parts pieces.
func files(first uint64, count, parts, length int, class Class) (pieces []piece) {
	for object := range uint64(count) {
		for part := range uint64(parts) {
			pieces = append(pieces, piece{key: Key{Object: first + object, Part: part}, version: 1, class: class, length: length})
		}
	}
	return pieces
}

// mixed returns a volume of about total bytes, with directories, small files and large files.
func mixed(r *rand.Rand, total, largePiece int) (pieces []piece) {
	for object := uint64(2); total > 0; object++ {
		var file []piece
		switch n := r.IntN(20); {
		case n < 3:
			file = files(object, 1, 1, 512, Metadata)
			file[0].text = true
		case n < 19:
			file = files(object, 1, 1, 1+r.IntN(largePiece/8), Small)
			file[0].text = n < 6
		default:
			file = files(object, 1, 2+r.IntN(8), largePiece, Large)
		}
		pieces, total = append(pieces, file...), total-int(size(file))
	}
	return pieces
}

func size(pieces []piece) (total int64) {
	for _, p := range pieces {
		total += int64(p.length)
	}
	return total
}

func aliveIn(pieces []piece) aliveFunc {
	versions := map[uint64]uint64{}
	for _, p := range pieces {
		versions[p.key.Object] = p.version
	}
	return func(object, version uint64) bool { return versions[object] == version }
}

// pass reads pieces as a dump does: from the cache if it can, else storing them.
// It returns the bytes that hit, by class, and reports any that were wrong.
func pass(t testing.TB, v *Volume, pieces []piece) (hits [index.Classes]int64) {
	for len(pieces) > 0 {
		count := 0
		for bytes := 0; count < len(pieces) && bytes < MiB/2 && count < 2000; count++ {
			bytes += pieces[count].length
		}
		batch := pieces[:count]
		pieces = pieces[count:]
		entries := lookup(v, batch)
		reads := make([]Read, count)
		for i, p := range batch {
			if e := entries[i]; e.Version == p.version && e.Stamp == p.stamp {
				reads[i] = Read{Entry: e, Into: make([]byte, p.length)}
			}
		}
		v.Read(reads)
		var items []Item
		for i, p := range batch {
			if !reads[i].OK {
				items = append(items, p.item(entries[i]))
			} else if hits[p.class] += int64(p.length); !bytes.Equal(reads[i].Into, p.data()) {
				t.Errorf("wrong bytes served for %+v", p)
			}
		}
		v.Store(items)
	}
	return hits
}

func (p piece) item(old Entry) Item {
	return Item{Key: p.key, Version: p.version, Stamp: p.stamp, Class: p.class, Data: p.data(), Old: old}
}

func lookup(v *Volume, pieces []piece) []Entry {
	keys, entries := make([]Key, len(pieces)), make([]Entry, len(pieces))
	for i, p := range pieces {
		keys[i] = p.key
	}
	v.Lookup(keys, entries)
	return entries
}

// store stores pieces whether or not the cache has them, as --refresh does.
func store(v *Volume, pieces []piece) {
	var items []Item
	for i, old := range lookup(v, pieces) {
		items = append(items, pieces[i].item(old))
	}
	v.Store(items)
}

func total(hits [index.Classes]int64) int64 {
	return hits[Metadata] + hits[Changed] + hits[Small] + hits[Large]
}

// rig is a cache directory that is opened anew for each run.
type rig struct {
	*testing.T
	path    string
	options Options
	days    atomic.Int64 // Adding to days moves the calendar forward.
	lines   chan string
}

func newRig(t *testing.T, budget int64) *rig {
	r := &rig{T: t, path: filepath.Join(t.TempDir(), "cache"), lines: make(chan string, 1000)}
	now := func() time.Time { return time.Date(2026, 1, 1+int(r.days.Load()), 3, 0, 0, 0, time.UTC) }
	r.options = Options{Budget: budget, timeout: 2 * time.Minute, now: now, Warn: func(line string) { r.lines <- line }}
	return r
}

// warmRig returns a rig whose volume "a" has been given the pieces.
func warmRig(t *testing.T, budget int64, pieces []piece) (*rig, []piece) {
	r := newRig(t, budget)
	r.run("a", pieces)
	return r, pieces
}

// warnings returns the lines since the last call.
func (r *rig) warnings() (lines []string) {
	for len(r.lines) > 0 {
		lines = append(lines, <-r.lines)
	}
	return lines
}

// wantWarnings checks that there has been exactly one line for each text, which contains that text.
func (r *rig) wantWarnings(texts ...string) {
	r.Helper()
	if lines := r.warnings(); !slices.EqualFunc(lines, texts, strings.Contains) {
		r.Errorf("want warnings with %q, got %q", texts, lines)
	}
}

// wantUsed checks the size of the directory.
func (r *rig) wantUsed(least, most int64) {
	r.Helper()
	if used := du(r.path); used < least || used > most {
		r.Errorf("the directory holds %d bytes, want %d to %d", used, least, most)
	}
}

func (r *rig) open() *Dir {
	d := must(OpenDir(r.path, r.options))
	r.Cleanup(d.Close)
	return d
}

// volume opens volume "a" as another process would.
func (r *rig) volume() *Volume {
	v := r.open().Volume("a")
	r.Cleanup(v.Close)
	return v
}

func (r *rig) check(errs ...error) {
	r.Helper()
	testenv.Must(r, errs...)
}

// must panics on an error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run does what one whole dump does, and returns its hits and counters.
func (r *rig) run(name string, pieces []piece) ([index.Classes]int64, Counters) {
	d := r.open()
	defer d.Close()
	v := d.Volume(name)
	v.SetAlive(aliveIn(pieces))
	hits := pass(r, v, pieces)
	v.Close()
	return hits, v.Counters()
}

func (r *rig) wantHits(name string, pieces []piece, want int64) {
	r.Helper()
	if hits, _ := r.run(name, pieces); total(hits) != want {
		r.Errorf("%d bytes hit, want %d of %d", total(hits), want, size(pieces))
	}
}

// wantPass checks how many bytes hit in an open volume.
func (r *rig) wantPass(v *Volume, pieces []piece, want int64) {
	r.Helper()
	if hits := pass(r, v, pieces); total(hits) != want {
		r.Errorf("%d bytes hit, want %d of %d", total(hits), want, size(pieces))
	}
}

// wantHealed checks that one run is enough for the next to hit everything.
func (r *rig) wantHealed(name string, pieces []piece) {
	r.Helper()
	r.run(name, pieces)
	r.wantHits(name, pieces, size(pieces))
}

func (r *rig) wantIntact() {
	r.Helper()
	d := r.open()
	defer d.Close()
	for _, info := range must(d.List()).Volumes {
		if verdict, err := d.Verify(info.ID, nil); err != nil || verdict.Bad() {
			r.Errorf("verifying %s: %+v, %v", info.Name, verdict, err)
		}
	}
}

func (r *rig) file(name, suffix string) string {
	return filepath.Join(r.path, filePrefix+VolumeID(name)+suffix)
}

func (r *rig) write(path string, data []byte) { r.check(os.WriteFile(path, data, 0o600)) }

func read(path string) []byte { return must(os.ReadFile(path)) }

// flipBit damages one byte of volume "a"'s cache file.
func (r *rig) flipBit(offset int64) {
	raw := read(r.file("a", dataSuffix))
	raw[offset] ^= 1
	r.write(r.file("a", dataSuffix), raw)
}

func sizeOf(path string) int64 { return must(os.Stat(path)).Size() }

// du measures the directory as the greater of its apparent and allocated sizes. It repeats until two measurements agree,
// so that the sizes belong to one moment.
func du(path string) (sum int64) {
	measure := func() (sizes []int64) {
		names, _ := filepath.Glob(filepath.Join(path, "*"))
		for _, name := range append(names, path) {
			if info, err := os.Lstat(name); err == nil {
				sizes = append(sizes, max(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512))
			}
		}
		return sizes
	}
	sizes := measure()
	for again := measure(); !slices.Equal(sizes, again); {
		sizes, again = again, measure()
	}
	for _, size := range sizes {
		sum += size
	}
	return sum
}

// onSteps returns a function for Options.before that runs hook before each step of the given kinds.
func onSteps(hook func() error, steps ...step) func(step) error {
	return func(s step) error {
		if slices.Contains(steps, s) {
			return hook()
		}
		return nil
	}
}

// countSteps returns a counter of the steps of one kind.
func (r *rig) countSteps(kind step) *atomic.Int64 {
	count := new(atomic.Int64)
	r.options.before = onSteps(func() error { count.Add(1); return nil }, kind)
	return count
}

// watchedRig returns a rig that checks the directory's size before every step that may follow growth.
func watchedRig(t *testing.T, budget int64) *rig {
	r := newRig(t, budget)
	r.options.before = onSteps(func() error { r.wantUsed(0, budget); return nil }, stepWrite, stepIndexCommit, stepClose)
	return r
}

// lock takes a flock as another process would. Closing the returned file releases it.
func (r *rig) lock(path string, how int) *os.File {
	holder := must(os.Open(path))
	r.Cleanup(func() { holder.Close() })
	r.check(flock(holder, how, time.Minute))
	return holder
}

// bubble runs a test on a warmRig, with the default timeout on a simulated clock. It fails if a goroutine is left behind.
func bubble(t *testing.T, budget int64, pieces []piece, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := warmRig(t, budget, pieces)
		r.options.timeout = defaultTimeout
		test(r)
	})
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }
