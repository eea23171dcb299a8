package diskcache

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// moment holds the contents of a volume's files just before a step.
type moment struct {
	synced, data, index []byte // synced is the cache file as of the last sync that is known to have finished.
	committed           []piece
}

// dataAfterCrash keeps or loses each unsynced sector at random, and likewise the unsynced length.
func (m moment) dataAfterCrash(r *rand.Rand) []byte {
	out := make([]byte, len(m.data))
	copy(out, m.synced)
	for at, odds := 0, r.Float64(); at < len(out); at += 512 {
		if r.Float64() < odds {
			copy(out[at:min(at+512, len(out))], m.data[at:])
		}
	}
	if r.IntN(2) == 0 {
		return out[:min(len(out), len(m.synced))]
	}
	return out
}

// indexAfterCrash returns the index with some of the next moment's sectors written. bbolt syncs its other pages before it
// writes a meta page, so the two meta pages stay as they were.
func (m moment) indexAfterCrash(r *rand.Rand, next moment) []byte {
	out := bytes.Clone(m.index)
	if len(next.index) != len(out) {
		return out
	}
	for at := 2 * 4096; at < len(out); at += 512 {
		if r.IntN(2) == 0 {
			copy(out[at:at+512], next.index[at:])
		}
	}
	return out
}

// recorder keeps the moments of volume "a".
type recorder struct {
	mu      sync.Mutex
	now     moment
	syncing []byte
	moments []moment
}

func record(r *rig) *recorder {
	r.volume().Close()
	rec := &recorder{now: moment{synced: read(r.file("a", dataSuffix))}}
	r.options.before = func(s step) error {
		rec.mu.Lock()
		defer rec.mu.Unlock()
		if s != stepWrite && s != stepSync && s != stepIndexCommit && s != stepCut {
			return nil
		}
		defer r.lock(r.file("a", indexSuffix), unix.LOCK_SH).Close()
		rec.now.index, rec.now.data = read(r.file("a", indexSuffix)), read(r.file("a", dataSuffix))
		if s == stepSync && rec.syncing == nil {
			rec.syncing = rec.now.data
		} else if s == stepIndexCommit && rec.syncing != nil {
			rec.now.synced, rec.syncing = rec.syncing, nil
		}
		rec.moments = append(rec.moments, rec.now)
		return nil
	}
	return rec
}

// mustSurvive sets the pieces that a crash must not lose from now on.
func (rec *recorder) mustSurvive(pieces []piece) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.now.committed = pieces
}

func TestPowerLoss(t *testing.T) {
	t.Parallel()
	for trial := range testenv.Scale(2, 40) {
		random := seeded(trial)
		r := newRig(t, 8*MiB)
		pieces := mixed(random, 400*KiB, 8*KiB)
		rec := record(r)
		var committed []piece
		for range 2 {
			v := r.volume()
			v.SetAlive(aliveIn(pieces))
			for part := range slices.Chunk(pieces, 1+len(pieces)/4) {
				pass(t, v, part)
				v.Commit()
				committed = append(committed, part...)
				rec.mustSurvive(committed)
			}
			rec.mustSurvive(nil) // Close may move records, which are out of the index meanwhile.
			v.Close()
			pieces, committed = slices.Clone(pieces), nil
			for i := range pieces {
				pieces[i].version += pieces[i].key.Object % 2
			}
		}
		moments := rec.moments
		for crash := range testenv.Scale(12, 25) {
			after := newRig(t, 0)
			after.open()
			m := moments[random.IntN(len(moments)-1):]
			after.write(after.file("a", dataSuffix), m[0].dataAfterCrash(random))
			after.write(after.file("a", indexSuffix), m[0].indexAfterCrash(random, m[1]))
			after.wantIntact()
			v := after.volume()
			after.wantPass(v, m[0].committed, size(m[0].committed))
			v.Close()
			after.wantHealed("a", pieces)
			if after.wantWarnings(); t.Failed() {
				t.Fatalf("in trial %d, crash %d", trial, crash)
			}
		}
	}
}
