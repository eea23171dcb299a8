// Package dump makes dump(8)'s passes over a volume: it decides what goes into
// an archive, and in what order.
//
// [Prepare] scans the inodes (pass I) and the directories (pass II), and
// [Plan.Write] writes the directories (pass III) and the other files (pass IV).
// Nothing here depends on what the cache holds.
package dump

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Options says what to dump.
type Options struct {
	Level int
	// HonourNoDump is the lowest level that leaves out files flagged nodump.
	HonourNoDump int
	// Date is the dump's date. If it is zero, the date is derived from the volume.
	Date time.Time
	// Now is when the dump is made. If it is zero, Date is used, or else the clock.
	Now time.Time
	// Base is the date of the dump to build on. If it is zero, everything is dumped.
	Base time.Time
	// BaseOrigin identifies that dump's archive, as far as it is known. It is zero if
	// Base is only a date that the user gave, on which no dump need have been made.
	BaseOrigin tape.Origin
	// Census is the file that [Plan.WriteCensus] wrote for the base. Without it,
	// only the base's date shows what has changed.
	Census string
	// LatestCensus is the census of another dump of the volume, and LatestDate is that dump's
	// date. If the base has no census, this one may still show a rollback.
	LatestCensus string
	LatestDate   time.Time
	// NoDates writes both dates as zero. NoAtime writes each file's mtime in place of its atime.
	NoDates, NoAtime bool
	// KeptIfDamaged says that the dump will be recorded even if it loses data.
	KeptIfDamaged bool
	// Lazy keeps files from being read before Write, for a plan that is only an estimate.
	Lazy     bool
	BlockKiB int
	Host     string
	// Log receives messages for the user, one line at a time.
	Log func(string)
}

// Plan is a dump that is ready to be written.
type Plan struct {
	// Base is zero if there was none, or if it does not fit the volume.
	Date, Base time.Time
	// Records estimates the archive's size.
	Records int64
	// Lineage goes into the archive. A caller that knows the volume's earlier dumps
	// may correct its Rank and PreviousMade before Write.
	Lineage tape.Lineage

	options Options
	target  *locate.Target
	volume  *volume.Volume
	census  *census
	tree    *tree

	// dumped has the inodes that go into the archive. markedFree has those that are
	// left out, and whose older copies restore must delete.
	dumped, markedFree ufs.Bitmap

	// files yields the chunks for pass IV, if reading them has begun early.
	files     iter.Seq2[*volume.Chunk, error]
	stopFiles func()

	faults *faults
	writer atomic.Pointer[tape.Writer]
}

// These errors make Prepare start again.
var (
	errBadBase   = errors.New("the last dump of this name cannot be built on")
	errScanAgain = errors.New("the groups' bitmaps may hide inodes")
)

// Prepare opens the volume and works out what to dump. The caller still owns t.
func Prepare(ctx context.Context, t *locate.Target, vo volume.Options, o Options) (*Plan, error) {
	if o.Log == nil {
		o.Log = func(string) {}
	}
	o.Now = cmp.Or(o.Now, o.Date, time.Now())
	for ; ; vo.Refresh = false {
		switch p, err := prepare(ctx, t, vo, o); {
		case errors.Is(err, errBadBase):
			o.Log(err.Error() + "; this will be a full dump")
			o.Base = time.Time{}
		case errors.Is(err, errScanAgain):
			vo.Thorough = true
		default:
			return p, err
		}
	}
}

func prepare(ctx context.Context, t *locate.Target, vo volume.Options, o Options) (*Plan, error) {
	s := newSelection(t.Super, o)
	vo.Full, vo.Visit = o.Level == 0 || o.Base.IsZero(), s.visit
	v, err := volume.Open(ctx, t, vo)
	if err != nil {
		return nil, err
	}
	p := &Plan{Base: o.Base, options: o, target: t, volume: v, census: s.census}
	if s.fault != "" {
		v.Close()
		return nil, fmt.Errorf("%w: %s", errBadBase, s.fault)
	}
	switch {
	case o.Lazy:
	case v.CanReadEarly() && s.noDump.Count() == 0: // Pass II will then leave out no file.
		p.files, p.stopFiles = v.ReadEarly(ctx, s.changed.Without(v.Dirs))
	default:
		v.PrefetchIndirect(ctx)
	}
	if err := p.choose(ctx, s); err != nil {
		p.Close()
		return nil, err
	}
	if p.Date = o.Date; p.Date.IsZero() {
		p.Date = dumpDate(t, v.NewestChange, p.Base, o.Now)
	}
	if p.census.live = v.Source.Live(); v.Source.MayBeWritten() {
		p.census.ranks = v.InUse.Ranks()
	}
	p.Lineage = p.lineage(s)
	return p, nil
}

// Written returns how many records have been written. Any goroutine may ask.
func (p *Plan) Written() int64 {
	if w := p.writer.Load(); w != nil {
		return w.Records()
	}
	return 0
}

// Close closes the volume, which commits the cache.
func (p *Plan) Close() {
	if p.stopFiles != nil {
		p.stopFiles()
	}
	p.volume.Close()
}
