package restore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"warmdump/ufs/tape"
)

// Options name a chain.
type Options struct {
	Archives  []string     // files of any volumes, in any order; "-" is standard input
	AnyOrigin bool         // accept archives that name different hosts or devices
	Log       func(string) // takes one line, safe to print
}

// archive is one dump.
type archive struct {
	tape.Info
	volumes []*tape.Volume
	reader  *tape.Reader
	next    *tape.File // the first file after the directories
	inodes  int        // read so far
}

func (a *archive) name() string { return a.volumes[0].Name }

func (a *archive) origin() string { return a.Host + ":" + a.Device }

// chain is the archives given, sorted into those that make up the final state and the rest.
type chain struct {
	*report
	archives []*archive // newest first
	unused   []*archive
	volumes  []*tape.Volume
}

// openChain reads only the volume headers.
func openChain(o Options) (*chain, error) {
	c := &chain{report: newReport(o.Log)}
	if err := c.open(o); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *chain) open(o Options) error {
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
	}
	c.link(all)
	return nil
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

// groupVolumes returns the archives, newest first.
func groupVolumes(volumes []*tape.Volume) (all []*archive, _ error) {
	slices.SortStableFunc(volumes, func(a, b *tape.Volume) int { return cmp.Compare(a.Volume, b.Volume) })
	for _, v := range volumes {
		if v.Volume == 1 {
			all = append(all, &archive{Info: v.Info, volumes: []*tape.Volume{v}})
			continue
		}
		i := slices.IndexFunc(all, func(a *archive) bool {
			return a.Info == v.Info && a.volumes[len(a.volumes)-1].Volume < v.Volume
		})
		switch {
		case i >= 0:
			all[i].volumes = append(all[i].volumes, v)
		case slices.ContainsFunc(all, func(a *archive) bool { return a.Info == v.Info }):
			return nil, fmt.Errorf("%s: volume %d is given twice", v.Name, v.Volume)
		default:
			return nil, fmt.Errorf("%s: is volume %d of a dump whose volume 1 is not given", v.Name, v.Volume)
		}
	}
	// A dump of a volume at rest can have the date of its base.
	slices.SortStableFunc(all, func(a, b *archive) int {
		return cmp.Or(b.Date.Compare(a.Date), b.Base.Compare(a.Base), cmp.Compare(b.Level, a.Level))
	})
	return all, nil
}

// link follows the base dates from the newest archive.
func (c *chain) link(all []*archive) {
	for {
		a, older := all[0], all[1:]
		c.archives = append(c.archives, a)
		i := baseOf(a, older)
		if i < 0 {
			c.unused = append(c.unused, older...)
			return
		}
		c.unused, all = append(c.unused, older[:i]...), older[i:]
	}
}

// baseOf finds the archive that a builds on. Lacking the very one, a later one
// leaves no gap either, as after dump -T.
func baseOf(a *archive, older []*archive) int {
	if a.Base.IsZero() {
		return -1
	}
	if i := slices.IndexFunc(older, func(b *archive) bool { return b.Date.Equal(a.Base) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(older, func(b *archive) bool { return b.Date.After(a.Base) && b.Base.Before(a.Base) })
}

// complete reports whether the chain begins with a full dump.
func (c *chain) complete() bool { return c.archives[len(c.archives)-1].Base.IsZero() }

// explain logs the archives that play no part, and a gap, which may be allowed to a single archive.
func (c *chain) explain(allowAlone bool) {
	oldest := c.archives[len(c.archives)-1]
	for _, a := range c.unused {
		switch {
		case !c.complete() && a.Date.Before(oldest.Base):
			c.note("%s: is not used, as it lies before the gap", a.name())
		case slices.ContainsFunc(c.archives, func(b *archive) bool { return a.Info == b.Info }):
			c.note("%s: is not used, as another archive has the same level and dates", a.name())
		default:
			c.note("%s: is superseded by a newer archive", a.name())
		}
	}
	switch {
	case c.complete():
	case allowAlone && len(c.archives)+len(c.unused) == 1:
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
