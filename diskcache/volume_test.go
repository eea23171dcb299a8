package diskcache

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warmdump/warmdump/index"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestSecondRunIsWarmAndWritesNothing(t *testing.T) {
	r := newRig(t, 0)
	pieces := append(mixed(seeded(1), 6*MiB, 256*KiB), files(1e6, 2, 2, MaxItem, Large)...)
	r.wantHits("a", pieces, 0)
	r.options.before = onSteps(func() error { t.Error("a warm run wrote"); return nil }, stepWrite, stepIndexCommit, stepSync, stepGrow)
	r.days.Add(1)
	r.wantHits("a", pieces, size(pieces))
	r.wantWarnings()
	r.wantIntact()
}

func TestSmallRecordsArePackedAndReadInBulk(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 4000, 1, 200, Small))
	if got, want := sizeOf(r.file("a", dataSuffix)), int64(headerSize+4000*(200+recordHeader)); got != want {
		t.Errorf("the cache file has %d bytes, want %d", got, want)
	}
	reads := r.countSteps(stepRead)
	if r.wantHits("a", pieces, size(pieces)); reads.Load() > 2 {
		t.Errorf("%d reads for two batches", reads.Load())
	}
}

func TestCompressesWhenThatPays(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 2, 1, 64*KiB, Small)
	pieces[0].text = true
	v := r.volume()
	store(v, pieces)
	if e := lookup(v, pieces); e[0].Size > KiB || e[1].Size != 64*KiB+recordHeader {
		t.Errorf("records of %d and %d bytes", e[0].Size, e[1].Size)
	}
}

func TestSameBytesOnlyRenewTheStamp(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 10, 2, 10*KiB, Large))
	for i := range pieces {
		pieces[i].stamp = 7
	}
	pieces[3].edit = 1
	if hits, counts := r.run("a", pieces); total(hits) != 0 || counts.Stored != 1 || counts.Obsolete != 1 {
		t.Errorf("hits %v, counters %+v", hits, counts)
	}
	r.wantHits("a", pieces, size(pieces))
}

func TestRefusedItemRemovesItsOldEntry(t *testing.T) {
	r, pieces := warmRig(t, 512*KiB, files(1, 1, 1, KiB, Large))
	pieces[0].version, pieces[0].length = 2, MaxItem
	v := r.volume()
	store(v, pieces)
	v.Commit()
	if e := lookup(v, pieces)[0]; e.Length != 0 || v.Counters().Refused != 1 {
		t.Errorf("entry %+v, counters %+v", e, v.Counters())
	}
}

func TestUnconfirmedEntriesAreNeverIndexed(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(0, 100, 2, KiB, Small)
	seeded(1).Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	v := r.volume()
	v.SetConfirm(func(keys []Key, versions []uint64, keep []bool) {
		if !slices.IsSortedFunc(keys, Key.Compare) || versions[0] != 1 {
			t.Errorf("asked about %v, %v", keys, versions)
		}
		for i, key := range keys {
			keep[i] = key.Object%2 == 0
		}
	})
	store(v, pieces)
	v.Close()
	r.wantHits("a", pieces, size(pieces)/2)
}

func TestCommitsHappenByThemselves(t *testing.T) {
	bubble(t, 0, nil, func(r *rig) {
		pieces := files(1, 10, 1, KiB, Small)
		store(r.volume(), pieces)
		time.Sleep(maxBatchAge)
		r.wantHits("a", pieces, size(pieces))
	})
}

func TestStoreDoesNotWaitForSyncs(t *testing.T) {
	r := newRig(t, 0)
	syncing, release := make(chan struct{}), make(chan struct{})
	began := sync.OnceFunc(func() { close(syncing) })
	r.options.before = onSteps(func() error { began(); <-release; return nil }, stepSync)
	pieces := files(1, 100, 1, 40*KiB, Small)
	v := r.volume()
	store(v, pieces[:1])
	<-syncing
	pass(t, v, pieces)
	r.wantPass(v, pieces, size(pieces))
	close(release)
	v.Close()
	r.wantWarnings()
}

func TestStateAndReset(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 100, 1, 10*KiB, Small)
	state := bytes.Repeat([]byte("notes..."), KiB)
	v, other := r.volume(), r.volume()
	if v.State() != nil {
		t.Error("a new volume has a state")
	}
	v.SetState(state)
	store(v, pieces[:50])
	v.Commit()
	store(v, pieces[50:])
	v.Reset()
	if size := sizeOf(r.file("a", dataSuffix)); size != headerSize || !bytes.Equal(v.State(), state) {
		t.Errorf("after Reset: %d bytes, and %d of state", size, len(v.State()))
	}
	store(other, pieces)
	other.Close()
	r.wantWarnings("purged or replaced")
	r.wantPass(v, pieces, 0)
	v.Close()
	r.wantHits("a", pieces, size(pieces))

	if r.flipBit(stateSlot.from + 100); r.volume().State() != nil {
		t.Error("a damaged state was returned")
	}
}

func TestOnlyTheLatestRunDecidesWhatIsDead(t *testing.T) {
	r := newRig(t, 0)
	pieces := files(1, 10, 1, KiB, Small)
	mount := r.volume()
	mount.SetAlive(func(uint64, uint64) bool { return false })
	r.run("a", pieces)
	mount.Close()
	r.wantHits("a", pieces, size(pieces))
}

func TestRecordsThatMovedSinceLookupAreStillRead(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 100, 1, 10*KiB, Small))
	reader := r.volume()
	entries := lookup(reader, pieces)
	r.run("a", pieces[60:])
	reads := []Read{{Entry: entries[0], Into: make([]byte, 10*KiB)}, {Entry: entries[99], Into: make([]byte, 10*KiB)}}
	if reader.Read(reads); reads[0].OK || !reads[1].OK || !bytes.Equal(reads[1].Into, pieces[99].data()) {
		t.Errorf("the dead record: %v; the moved one: %v", reads[0].OK, reads[1].OK)
	}
	r.wantWarnings()
}

func TestListShowsARunUnderWay(t *testing.T) {
	r := newRig(t, 64*MiB)
	name := "/dev/" + strings.Repeat("x", 100) + "\x1b\xff"
	pieces := slices.Concat(files(1, 3, 1, 512, Metadata), files(10, 2, 4, KiB, Large))
	d := r.open()
	show := func() Details { return must(d.Show(must(d.List()).Volumes[0])) }
	for run := int64(1); run <= 2; run++ {
		v := d.Volume(name)
		pass(t, v, pieces)
		v.Commit()
		v.Report(Run{Kind: "dump", DiskHitBytes: 1})
		v.Report(Run{Kind: "dump", DiskHitBytes: 30, MissBytes: 10, Notes: slices.Repeat([]string{"a note"}, 2000)})
		got := show()
		if got.Name != name || !got.InUse || got.Runs != run || got.LastRun.HitRate() != 0.75 || got.AllRuns.DiskHitBytes != 30*run ||
			got.Objects != 5 || got.Metadata.Entries != 3 || got.Large.PlainBytes != 8*KiB || got.Counters.Stored != 11 || got.DeadBytes != 0 {
			got.LastRun.Notes = nil
			t.Errorf("run %d: %+v", run, got)
		}
		if v.Close(); show().InUse {
			t.Error("in use after Close")
		}
	}
}

func TestVerifyDropsWhatDiffersFromTheSource(t *testing.T) {
	r, pieces := warmRig(t, 0, files(1, 10, 1, KiB, Small))
	pieces[2].edit, pieces[5].version = 1, 2
	for _, want := range []Verdict{{Records: 10, Compared: 9, Stale: 1}, {Records: 9, Compared: 8}} {
		got, err := r.open().Verify(VolumeID("a"), func(check func(Key, uint64, []byte)) error {
			for _, p := range pieces {
				check(p.key, p.version, p.data())
			}
			return nil
		})
		if err != nil || got.Records != want.Records || got.Compared != want.Compared || got.Stale != want.Stale || got.Damaged != 0 {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	r.wantHits("a", pieces, 8*KiB)
}

// BenchmarkLookup looks up one key at a time in an index of 500,000 entries. Every second key is absent,
// and the largest stride makes the lookups random.
func BenchmarkLookup(b *testing.B) {
	for _, parts := range []uint64{1, 5000} {
		d := must(OpenDir(b.TempDir(), Options{}))
		v, puts := d.Volume("a"), make([]index.Change, 500_000)
		for i := range uint64(len(puts)) {
			key := Key{Object: 1 + i/parts*2, Part: i % parts * 2}
			puts[i].Entry = Entry{Key: key, Version: key.Object, Offset: headerSize, Size: 1, Length: 1}
		}
		testenv.Must(b, v.current.Load().index.Apply(puts))
		for _, stride := range []int{1, 100, 190_979} {
			b.Run(fmt.Sprintf("parts=%d/stride=%d", parts, stride), func(b *testing.B) {
				for i, found := 0, []Entry{{}}; b.Loop(); i++ {
					key := puts[i*stride%len(puts)].Key
					key.Part += uint64(i % 2)
					if v.Lookup([]Key{key}, found); found[0].Length != uint32(1-i%2) {
						b.Fatalf("%v gives %+v", key, found[0])
					}
				}
			})
		}
		v.Close()
		d.Close()
	}
}
