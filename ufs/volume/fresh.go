package volume

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

// This file decides what the cache is believed about. docs/freshness.md explains
// the rules to an administrator, by the same numbers.

const (
	// SettleTime is how long a write to a mounted volume may take to reach the disk.
	SettleTime = 5 * time.Minute
	// largeFile is the size from which a file might be swap or a disk image.
	largeFile = 1 << 20
	// unsettledMark keeps a record of an unsettled file from ever passing for one
	// of the same inode once it has settled. Like a DirSalt, it spares the low
	// half of a version, by which dead records are told.
	unsettledMark = 0xa5a5a5a5 << 32
	// recheckAfter bounds how often a device's superblock is read to notice a mount.
	recheckAfter = 250 * time.Millisecond
)

// freshness is the verdict on one open volume.
type freshness struct {
	// last is the previous run's state; known says that its records are believed.
	last  state
	known bool
	now   state
	live  bool
	// session is a version that nothing outside this open volume has.
	session uint64
	// stamp is equal between runs only for a rerun; 0 if there can be none.
	stamp uint64
	// unsettledFrom is the earliest ctime, in seconds, that cannot vouch for its blocks.
	unsettledFrom int64
	volatile      []ufs.Ino
	// dirsTallied is set while cached directories are held against the link
	// counts, and dirsRefuted once they have failed.
	dirsTallied, dirsRefuted atomic.Bool
}

// Rule 8: a cache on the volume would change the volume as it is read.
func (v *Volume) cacheIsOnVolume() bool {
	dir := v.options.Cache.Dir()
	if dir == "" || !v.target.Holds(dir) {
		return false
	}
	v.options.Log("going on without the disk cache: its directory is on the volume being read")
	return true
}

// Rule 1: groups and inodes come from the source on every run.
func (v *Volume) structure(extents ...ufs.Extent) tier.Piece {
	p := tier.Piece{Key: tier.Key{Part: uint64(extents[0].Offset)}, Version: v.fresh.session, Trust: tier.RAMOnly, Once: true}
	for _, e := range extents {
		p.Extents = append(p.Extents, tier.Extent(e))
	}
	return p
}

// beginSurvey notes, before the scan, what must not change during it.
func (v *Volume) beginSurvey() {
	f, s := &v.fresh, v.Super
	f.session = rand.Uint64()
	f.now = state{ID: s.ID, LastWrite: s.LastWrite.Unix(), LastMount: s.LastMount.Unix(), Clean: s.Clean, NeedsCheck: s.NeedsCheck}
	if id, ok := v.target.Source.Identity(); ok {
		f.now.Image = id
	}
	f.live = v.target.Writable || !s.Clean
	if disk := v.cached.Disk(); disk != nil {
		f.last, f.known = decodeState(disk.State())
	}
	v.survey.expected = f.last.Witnesses
}

// Live reports whether the volume may be mounted read-write somewhere.
func (v *Volume) Live() bool { return v.fresh.live }

// judge turns the scan into a verdict, and records it for the next run.
func (v *Volume) judge() {
	f, disk := &v.fresh, v.cached.Disk()
	f.now.Newest, f.now.Witnesses = v.NewestChange.Sec, v.survey.witnesses()
	f.now.Salt, f.now.DirSalt, f.now.Stamp = f.last.Salt, f.last.DirSalt, f.last.Stamp
	// Rule 3, by the volume's clock, and by ours in case that one runs ahead.
	f.unsettledFrom = min(f.now.LastWrite, time.Now().Unix()) - int64(SettleTime/time.Second)
	if !f.live && (f.now.Image != 0 || v.target.Source.IsDevice()) {
		f.stamp = xxh3.HashSeed(v.Super.Raw, mix(v.survey.inodes)^f.now.Image) | 1
	}
	if disk == nil {
		f.now.Salt = f.session
		return
	}
	if v.options.audit != nil {
		return
	}
	if why := v.distrust(); why != "" || !f.known {
		if f.known {
			v.explain("starting with a cold cache: " + why)
		}
		f.now.Salt, f.known = rand.Uint64(), false
		disk.Reset()
	} else if !f.last.Clean && f.last.LastMount != f.now.LastMount { // rule 6
		v.explain("reading directories again: the volume was mounted anew, perhaps after fsck")
		f.now.DirSalt = rand.Uint64() << 32
	} else if v.options.Full && (f.stamp == 0 || f.stamp != f.last.Stamp) && v.survey.anyLarge {
		v.explain("reading files of 1 MiB and more from the source: the volume may have been written to")
	}
	if v.options.Full {
		f.now.Stamp = f.stamp
	}
	disk.SetState(f.now.encode())
	disk.SetAlive(func(object, version uint64) bool { return v.survey.scanned(ufs.Ino(object), version^f.now.Salt) })
	disk.SetConfirm(v.confirm)
}

// distrust says why nothing in the cache may be believed, or "".
func (v *Volume) distrust() string {
	last, now := &v.fresh.last, &v.fresh.now
	untouched := now.Image != 0 && now.Image == last.Image
	switch {
	case v.options.Refresh:
		return "a refresh was asked for"
	case now.ID != last.ID: // rule 5
		return "the name now belongs to another volume"
	case now.LastWrite < last.LastWrite || now.Newest < last.Newest || v.survey.regressed: // rule 6
		return "the volume was rolled back, or is another copy"
	case !untouched && !v.survey.survived: // rule 5
		return "nothing shows that this is the same volume as last time"
	case now.Clean != last.Clean && !v.target.Writable: // rule 6
		return "the volume's clean flag has changed, as after a crash or fsck"
	case now.NeedsCheck != last.NeedsCheck: // rule 6
		return "the volume needs fsck, or has had one"
	}
	return ""
}

// findVolatileFiles notes the files of rule 4 that only their names give away.
func (v *Volume) findVolatileFiles(ctx context.Context) error {
	root := ufs.NewBitmap(ufs.RootIno)
	root.Set(ufs.RootIno)
	var found []ufs.Ino
	for dir, err := range v.Directories(ctx, root) {
		if err != nil {
			return err
		}
		for e, err := range v.Super.DirFormat().Entries(dir.Data) {
			if err == nil && slices.Contains([]string{".sujournal", "quota.user", "quota.group"}, string(e.Name)) {
				found = append(found, e.Ino)
			}
		}
	}
	v.fresh.volatile = found
	return nil
}

// vouch returns what every piece of a file has in common: under which version
// it is cached, and how far a cached copy is believed.
func (v *Volume) vouch(f *file) tier.Piece {
	fresh := &v.fresh
	p := tier.Piece{
		Key:     tier.Key{Object: uint64(f.Ino)},
		Version: v.Super.Digest(f.Raw, 0) ^ fresh.now.Salt, // rule 2
		Stamp:   fresh.stamp,
		Class:   v.classOf(&f.Inode),
	}
	switch {
	case f.Mode.Type() == ufs.TypeDir:
		p.Version ^= fresh.now.DirSalt
		if !fresh.dirsTallied.Load() || f.Ino == ufs.RootIno { // rule 6; Open reads the root before any tally
			p.Trust = tier.ByStamp
		}
		if fresh.dirsRefuted.Load() && fresh.now.Image == 0 { // fsck can leave a device's stamp as it was
			p.Stamp = fresh.session
		}
	case f.Size >= largeFile:
		if v.options.Full { // rule 4
			p.Trust = tier.ByStamp
		}
	}
	if v.unsettled(&f.Inode) { // rule 3
		p.Version ^= unsettledMark
		p.Trust = tier.ByStamp
		// Only an image file's times can show that nothing has been written since.
		if fresh.stamp == 0 || fresh.now.Image == 0 {
			p.Trust = tier.RAMOnly
		}
	}
	if v.Super.Volatile(&f.Inode) || slices.Contains(fresh.volatile, f.Ino) || f.damage != nil { // rule 4
		p.Trust = tier.RAMOnly
	}
	if v.options.audit != nil {
		p.Trust = tier.RAMOnly
	}
	if p.Trust == tier.RAMOnly || p.Trust == tier.ByStamp && p.Stamp == 0 {
		p.Stamp = fresh.session
	}
	return p
}

// unsettled reports whether other contents could come to lie under this very inode.
func (v *Volume) unsettled(in *ufs.Inode) bool {
	// Where the witnesses of rule 5 are older than a whole-second change, two
	// clones could have made it alike.
	unwitnessed := in.Ctime.Nsec == 0 && v.survey.newestPrecise != 0 && in.Ctime.Sec >= v.survey.newestPrecise
	return in.Ctime.Sec >= v.fresh.unsettledFrom || unwitnessed
}

// Rule 3: a file that changed while it was read may have handed its blocks to
// another, so its records are not committed.
func (v *Volume) confirm(keys []tier.Key, versions []uint64, keep []bool) {
	if !v.mayHaveChanged() {
		return
	}
	var p page
	var err error
	data := make([]byte, pageBytes)
	for i, key := range keys {
		ino := ufs.Ino(key.Object)
		if ino < p.first || ino >= p.first+ufs.Ino(p.count) {
			p = v.pageOf(ino)
			e := v.pageExtent(p)
			_, err = v.target.Source.ReadAt(data[:e.Length], e.Offset)
		}
		digest := v.Super.Digest(data[int(ino-p.first)*v.Super.InodeSize:], 0)
		keep[i] = err == nil && uint32(digest^v.fresh.now.Salt) == uint32(versions[i])
	}
}

// mayHaveChanged reports whether anything could have been written since Open.
func (v *Volume) mayHaveChanged() bool { return v.Live() || v.sourceDiffers() }

// Changed reports whether the source is known to have changed since Open.
func (v *Volume) Changed() bool {
	if v.changed.Load() {
		return true
	}
	if v.fresh.now.Image == 0 && v.checkedWithin(recheckAfter) {
		return false
	}
	began := time.Now()
	if v.sourceDiffers() {
		v.changed.Store(true)
	}
	v.lastChecked.Store(began.UnixNano())
	return v.changed.Load()
}

func (v *Volume) checkedWithin(d time.Duration) bool {
	return time.Since(time.Unix(0, v.lastChecked.Load())).Abs() < d
}

func (v *Volume) sourceDiffers() bool {
	if id := v.fresh.now.Image; id != 0 {
		return !v.target.Source.Is(id)
	}
	same, _ := v.sameSuperblock() // one that cannot be read is not the same
	return !same
}

// WalkDirectories shows visit every directory, by rising inode number.
//
// Rule 6: fsck rewrites directories without touching their inodes. If cached
// ones disagree with the link counts, it calls restart, and walks again with
// directories from the source.
func (v *Volume) WalkDirectories(ctx context.Context, visit func(*Directory), restart func()) error {
	v.fresh.dirsTallied.Store(true)
	for {
		var links uint64
		anyCached := false
		for dir, err := range v.Directories(ctx, v.Dirs) {
			if err != nil {
				return err
			}
			anyCached = anyCached || dir.cached
			links += v.tally.sum(v.Super, dir.Data)
			visit(dir)
		}
		if links == v.tally.want || !anyCached || !v.fresh.known || !v.fresh.dirsTallied.Swap(false) {
			return nil
		}
		v.fresh.dirsRefuted.Store(true)
		v.explain("reading directories again: the cached ones disagree with the link counts")
		restart()
	}
}
