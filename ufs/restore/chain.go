package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// Options name a chain.
type Options struct {
	Archives  []string     // Each path names one volume of an archive, in any order. "-" is standard input.
	AnyOrigin bool         // AnyOrigin accepts archives that name different hosts or devices.
	Log       func(string) // Log receives one line at a time, which is safe to print.
	Now       time.Time    // Now replaces the clock when the archives' times are judged, unless it is zero.
}

// archive is one dump, on one or more volumes.
type archive struct {
	tape.Info
	volumes []*tape.Volume
	sortKey tape.Origin
	// ignored marks a damaged dump that was saved as NAME.damaged and not recorded, if NAME is given too.
	ignored bool
	digest  func() archiveDigest // digest reads the whole archive on its first call.

	reader                       *tape.Reader
	file                         *tape.File // file is the inode at which reader stands, or nil at the end.
	inodesRead, inodesUnreadable int
}

func (a *archive) hasStart() bool { return a.volumes[0].Volume == 1 }

func (a *archive) lacksStart() error {
	return fmt.Errorf("%s: is volume %d of a dump whose volume 1 is not given", a.name(), a.volumes[0].Volume)
}

func (a *archive) name() string { return a.volumes[0].Name }

func (a *archive) origin() string { return a.Host + ":" + a.Device }

// chain divides the given archives into those that make up the final state, newest first, and the unused ones.
type chain struct {
	*report
	archives, unused []*archive
	volumes          []*tape.Volume
	// lost holds the inodes that a dump could not read, and gone the directories that were removed while it ran.
	lost, gone map[ufs.Ino]bool
	// inheritedSum covers the inodes read so far that the top inherits from older archives. See tape.Inherited.
	inheritedSum uint32
	// changeUndone says that an inherited inode is too new for the dump that inherits it.
	changeUndone bool
}

func (c *chain) top() *archive    { return c.archives[0] }
func (c *chain) oldest() *archive { return c.archives[len(c.archives)-1] }

// openChain chooses the chain. It reads only the volume headers, unless it must compare two archives.
func openChain(ctx context.Context, o Options) (*chain, error) {
	c := &chain{report: newReport(o.Log), lost: map[ufs.Ino]bool{}, gone: map[ufs.Ino]bool{}}
	if err := c.open(ctx, o); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *chain) open(ctx context.Context, o Options) error {
	if len(o.Archives) == 0 {
		return errors.New("no archive given")
	}
	if i := slices.Index(o.Archives, "-"); i >= 0 && slices.Contains(o.Archives[i+1:], "-") {
		return errors.New("standard input is given twice")
	}
	for _, name := range o.Archives {
		v, err := tape.OpenVolume(name)
		if err != nil {
			return err
		}
		c.volumes = append(c.volumes, v)
	}
	all, err := groupVolumes(c.volumes)
	if err != nil {
		return err
	}
	for _, a := range all {
		if a.origin() != all[0].origin() && !o.AnyOrigin {
			return fmt.Errorf("%s is a dump of %s, but %s is one of %s; if these are the same volume, give --any-origin",
				all[0].name(), all[0].origin(), a.name(), a.origin())
		}
		intended, renamed := tape.IntendedName(a.name())
		a.ignored = renamed && !a.KeptIfDamaged && slices.Contains(o.Archives, intended)
		a.digest = sync.OnceValue(func() archiveDigest { return readDigest(ctx, a.volumes) })
	}
	sortArchives(all)
	if c.archives = newestChain(all); len(c.archives) == 0 {
		return all[0].lacksStart()
	}
	c.unused = slices.DeleteFunc(all, func(a *archive) bool { return slices.Contains(c.archives, a) })
	for _, a := range c.archives {
		if !a.hasStart() {
			return a.lacksStart()
		}
	}
	return c.checkOneReading(ctx, cmp.Or(o.Now, time.Now()))
}

func (c *chain) close() {
	for _, a := range slices.Concat(c.archives, c.unused) {
		if a.reader != nil {
			a.reader.Close()
		}
	}
	for _, v := range c.volumes {
		v.Close()
	}
}

// groupVolumes sorts volumes into archives. An archive lacks its first volumes if a shorter dump has overwritten them.
func groupVolumes(volumes []*tape.Volume) (all []*archive, _ error) {
	slices.SortStableFunc(volumes, func(a, b *tape.Volume) int { return cmp.Compare(a.Volume, b.Volume) })
	for _, v := range volumes {
		i := slices.IndexFunc(all, func(a *archive) bool {
			return a.Info == v.Info && a.volumes[len(a.volumes)-1].Volume < v.Volume
		})
		switch {
		case i >= 0:
			all[i].volumes = append(all[i].volumes, v)
		case v.Volume > 1 && slices.ContainsFunc(all, func(a *archive) bool { return a.Info == v.Info }):
			return nil, fmt.Errorf("%s: volume %d is given twice", v.Name, v.Volume)
		default:
			all = append(all, &archive{Info: v.Info, volumes: []*tape.Volume{v}})
		}
	}
	return all, nil
}

// complete reports whether the chain begins with a full dump.
func (c *chain) complete() bool { return c.oldest().isFull() }

// reportChain logs the unused archives. A gap is a problem, unless allowSingle is set and only one archive was given.
func (c *chain) reportChain(allowSingle bool) {
	oldest := c.oldest()
	for _, a := range c.unused {
		switch {
		case a.ignored:
			c.note("%s: is passed over, as dump found it damaged; to use it, leave out the archive that it stands beside", a.name())
		case !c.complete() && a.Date.Equal(oldest.Base):
			c.note("%s: is not used: it has the date that %s builds on, but is another dump", a.name(), oldest.name())
		case !c.complete() && a.Date.Before(oldest.Base):
			c.note("%s: is not used, as it lies before the gap", a.name())
		case slices.ContainsFunc(c.archives, func(b *archive) bool { return sameDump(a, b) }):
			c.note("%s: is not used, as another archive has the same level and dates", a.name())
		default:
			c.note("%s: is superseded by a newer archive", a.name())
		}
	}
	switch {
	case c.complete():
	case allowSingle && len(c.archives)+len(c.unused) == 1:
		c.note("%s: holds only what changed since %s; a restore needs the dump of that date too", oldest.name(), date(oldest.Base))
	default:
		c.problem("gap in the chain: %s builds on a dump of %s, which is not given", oldest.name(), date(oldest.Base))
	}
}

func date(t time.Time) string {
	if t.IsZero() {
		return "no date"
	}
	return t.UTC().Format(time.RFC3339)
}
