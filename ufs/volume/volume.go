// Package volume reads a UFS volume through the cache.
//
// Open scans the inodes, always from the source, and decides what the cache may
// be believed about. Those rules are all in fresh.go. Files are then read in
// bulk by rising inode number (Read), or at random (ReadAt); both cut them into
// the same pieces, so each warms the cache for the other.
package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// ErrChanged is what random access gives once the source has changed. Open the
// volume again to follow it.
var ErrChanged = tier.ErrChanged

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
	// Thorough also scans inodes that the groups' bitmaps call free.
	Thorough bool
	// Visit, if set, sees each inode of the scan, by rising number. It says
	// whether the inode is likely to be read, and so worth holding in memory.
	Visit func(*ufs.Inode) (wanted bool)
	// Log is told, a line each, of damage and of why the cache is not used.
	Log func(string)

	// audit reads around the cache, changes nothing in it, and is shown each piece.
	audit func(key tier.Key, version uint64, data []byte)
}

// Volume is an open volume. Its exported fields are read-only.
type Volume struct {
	Super *ufs.Superblock
	// InUse has the inodes that hold a file, and Dirs those that hold a directory.
	InUse, Dirs ufs.Bitmap
	// Lost has the inodes that should hold a file, but are unreadable, impossible or blank.
	// Doubtful has the like that no bitmap marks as used: lost if a directory names them.
	Lost, Doubtful ufs.Bitmap
	// NewestChange is the latest ctime.
	NewestChange ufs.Time

	options Options
	target  *locate.Target
	cached  *tier.Volume
	survey  survey
	tally   tally
	fresh   freshness
	// Directories are read twice and lie far apart, so they are held first.
	heldDirs, heldFiles inodeTable
	// firstMapped is the first wanted files that have indirect blocks.
	firstMapped   []ufs.Ino
	dirBytes      int64
	whyLost       map[ufs.Ino]error
	skippedInodes bool
	// image is the image file as it was at Open, if its times would show a change.
	image fs.FileInfo

	// guarded is set by the first random access. Read, like dump, carries on
	// when the source changes.
	guarded     atomic.Bool
	changed     atomic.Bool
	lastChecked atomic.Int64
}

// Open scans the volume. The caller still owns t.
func Open(ctx context.Context, t *locate.Target, o Options) (*Volume, error) {
	if o.Log == nil {
		o.Log = func(string) {}
	}
	v := &Volume{Super: t.Super, options: o, target: t, whyLost: map[ufs.Ino]error{}}
	v.cached = o.Cache.Volume(t.Name, t.Source, tier.VolumeOptions{Kind: o.Kind, RAMOnly: v.cacheIsOnVolume()})
	v.cached.SetGuard(func() bool { return !v.guarded.Load() || !v.Changed() })
	if err := v.open(ctx); err != nil {
		v.Close()
		if ctx.Err() != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s: %w", display.Text(t.Device), err)
	}
	return v, nil
}

func (v *Volume) open(ctx context.Context) error {
	v.beginSurvey()
	if err := v.noteImage(); err != nil {
		return err
	}
	if err := v.scan(ctx); err != nil {
		return err
	}
	if !v.Dirs.Has(ufs.RootIno) {
		return fmt.Errorf("the root directory is lost: %w", v.WhyLost(ufs.RootIno))
	}
	v.judge()
	return v.findVolatileFiles(ctx)
}

// WhyLost says what is wrong with an inode that holds no usable file.
func (v *Volume) WhyLost(ino ufs.Ino) error {
	if err := v.whyLost[ino]; err != nil {
		return err
	}
	if v.Lost.Has(ino) || v.Doubtful.Has(ino) {
		return errors.New("its inode is damaged")
	}
	return errors.New("its inode is free or of the wrong type; run fsck")
}

// Consistent reports whether the volume should need no repair, so that whatever
// fsck would find in it is damage, and not a change that was caught half done.
func (v *Volume) Consistent() bool { return !v.Live() && !v.Super.NeedsCheck }

// SkippedInodes reports whether a Thorough scan would look at more.
func (v *Volume) SkippedInodes() bool { return v.skippedInodes }

// Close commits what was read to the disk tier.
func (v *Volume) Close() {
	v.cached.Close()
	v.heldDirs.release()
	v.heldFiles.release()
}

// explain tells the user, and the cache's record, why the cache is not believed.
func (v *Volume) explain(line string) {
	v.options.Log(line)
	v.cached.Note(line)
}
