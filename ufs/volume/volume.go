// Package volume reads a UFS volume through the cache.
//
// [Open] scans the inodes, always from the source, and has package fresh decide what the
// cache may be believed about. A [Volume] then reads files in bulk, by rising inode number,
// and a [Reader] reads them at random. Both cut files into the same pieces, so each
// warms the cache for the other.
package volume

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/fresh"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Options configures Open.
type Options struct {
	Cache *tier.Cache
	// Kind names the client in the cache directory's records.
	Kind string
	// Refresh empties the volume's cache first.
	Refresh bool
	// Full says that large files must be right even if they changed under an
	// unchanged inode, as in a level 0.
	Full bool
	// Keep has Read leave file data in the RAM tier, for another pass in this process.
	Keep bool
	// Thorough also scans the inodes that the groups' bitmaps mark as free.
	Thorough bool
	// Visit, if set, is called with each inode of the scan, by rising number. It says
	// whether the file is likely to be read, which makes its inode worth holding in memory.
	Visit func(*ufs.Inode) (wanted bool)
	// Log receives one line for each kind of damage, and each reason not to use the cache.
	Log func(string)

	// audit, if set, is called with each piece. Nothing is then read from the cache or changed in it.
	audit func(key tier.Key, version uint64, data []byte)
}

// Volume is an open volume. Its exported fields are read-only.
type Volume struct {
	Super *ufs.Superblock
	// Source says whether the volume is in use.
	Source fresh.Source
	Scan
	// Monitor notices changes that are made to the source after the scan.
	Monitor *Monitor

	options  Options
	cached   *tier.Volume
	table    inodeTable
	decision *fresh.Decision
	// volatile has the files that are kept out of the disk tier because of their names.
	volatile []ufs.Ino
	// linkCheck applies to later calls of Directories.
	linkCheck fresh.LinkCheck
}

// Open scans the volume. The caller still owns t.
func Open(ctx context.Context, t *locate.Target, o Options) (*Volume, error) {
	if o.Log == nil {
		o.Log = func(string) {}
	}
	v := &Volume{Super: t.Super, options: o, Source: fresh.Source{Super: t.Super, Device: t.Source.IsDevice(), MountedHere: t.Writable}}
	// By rule 8, a cache on the volume is not used, since it would change the volume as that is read.
	cacheOnVolume := o.Cache.Dir() != "" && t.Holds(o.Cache.Dir())
	if cacheOnVolume {
		o.Log(string(fresh.CacheOnVolume))
	}
	v.cached = o.Cache.Volume(t.Name, t.Source, tier.VolumeOptions{Kind: o.Kind, RAMOnly: cacheOnVolume})
	if err := v.open(ctx, t); err != nil {
		v.Close()
		if ctx.Err() != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s: %w", display.Text(t.Device), err)
	}
	return v, nil
}

func (v *Volume) open(ctx context.Context, t *locate.Target) (err error) {
	o := &v.options
	// The image is identified before the scan, so that a write during the scan is noticed.
	if id, reliable := t.Source.Identity(); reliable {
		v.Source.Image = id
	}
	if v.Monitor, err = newMonitor(v, t); err != nil {
		return err
	}
	nonce, last := rand.Uint64(), fresh.ParseState(v.cached.State())
	v.table = inodeTable{super: v.Super, cached: v.cached, verdict: fresh.AlwaysFromSource(nonce), window: o.Cache.RAM() / 32}
	summary, err := scan(ctx, v, last)
	if err != nil {
		return err
	}
	if !v.Dirs.Has(ufs.RootIno) {
		return fmt.Errorf("the root directory is lost: %w", v.WhyLost(ufs.RootIno))
	}
	v.decision = fresh.Decide(last, fresh.Evidence{
		Source: v.Source, Inodes: summary, Now: time.Now(), Nonce: nonce, Full: o.Full, Refresh: o.Refresh, Audit: o.audit != nil,
	})
	if o.audit == nil {
		v.explain(v.decision.Reason)
		v.cached.SetState(v.decision.Next.Encode(), v.decision.Discard)
		v.cached.SetRetention(tier.Retention{Alive: v.Monitor.isScannedVersion, Confirm: v.Monitor.confirm})
	}

	root := ufs.NewBitmap(ufs.RootIno)
	root.Set(ufs.RootIno)
	var volatile []ufs.Ino
	for dir, err := range v.Directories(ctx, root) {
		if err != nil {
			return err
		}
		volatile = fresh.VolatileNames(v.Super, dir.Data)
	}
	v.volatile = volatile
	return nil
}

// Close commits what was read to the disk tier.
func (v *Volume) Close() {
	v.cached.Close()
	v.table.dirs.release()
	v.table.files.release()
}

// explain tells the user, and the cache's record of this run, why the cache is not believed.
func (v *Volume) explain(why fresh.Reason) {
	if why != "" {
		v.options.Log(string(why))
		v.cached.Note(string(why))
	}
}

// template returns what all pieces of a file have in common.
func (v *Volume) template(in *ufs.Inode, damage error, check fresh.LinkCheck) tier.Piece {
	verdict := v.decision.Judge(in, fresh.File{ExtentsDamaged: damage != nil, VolatileName: slices.Contains(v.volatile, in.Ino), LinkCheck: check})
	return tier.Piece{
		Key: tier.Key{Object: uint64(in.Ino)}, Class: classOf(in, v.options.Full),
		Version: verdict.Version, Stamp: verdict.Stamp, Trust: verdict.Trust,
	}
}

// fatal returns the error unless it only says that some sectors are bad.
func fatal(err error) error {
	if err == nil || tier.BadSector(err) {
		return nil
	}
	return err
}

// unreadAt returns the cause of a read error if that concerns the given place, and otherwise nil.
func unreadAt(readErr error, place ufs.Extent) error {
	unread, ok := errors.AsType[*tier.UnreadError](readErr)
	if ok && slices.ContainsFunc(unread.Extents, func(e tier.Extent) bool {
		return e.Offset < place.End() && place.Offset < e.Offset+e.Length
	}) {
		return unread.Err
	}
	return nil
}
