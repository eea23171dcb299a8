package restore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// checkOneReading refuses archives that could stand for more than one final state.
// Archives that hold the same files are one reading, and a sound copy is
// preferred to a damaged one.
func (c *chain) checkOneReading(ctx context.Context, now time.Time) error {
	var rivals []string
	for i, other := range c.unused {
		if other.setAside {
			continue
		}
		at := slices.IndexFunc(c.archives, func(a *archive) bool { return sameDump(a, other) })
		copied, why := at >= 0, "they have the same dates, and may hold different files"
		if !copied {
			at, why = 0, c.mayBeNewer(other, tape.MomentOf(now))
		}
		if why == "" {
			continue
		}
		own := c.archives[at]
		switch {
		case own.name() == other.name():
		case !own.Base.Equal(other.Base) || own.BaseID != other.BaseID || !own.canReread() || !other.canReread():
			rivals = append(rivals, describeRivals(own, other, why))
		case copied && !other.digest(ctx).sound:
		case copied && !own.digest(ctx).sound:
			c.archives[at], c.unused[i] = other, own
		case own.digest(ctx) != other.digest(ctx):
			rivals = append(rivals, describeRivals(own, other, why))
		}
	}
	if err := ctx.Err(); err != nil || len(rivals) == 0 {
		return err
	}
	for _, line := range rivals {
		c.note("%s", line)
	}
	return errTwoReadings
}

func describeRivals(a, b *archive, why string) string {
	return fmt.Sprintf("either %s (%s) or %s (%s) may be the newer: %s", a.name(), a.describe(), b.name(), b.describe(), why)
}

func (a *archive) describe() string {
	if a.Made != 0 {
		return fmt.Sprintf("level %d, made %s", a.Level, date(a.Made.Time()))
	}
	return fmt.Sprintf("level %d, %s", a.Level, date(a.Date))
}

func (a *archive) canReread() bool {
	return a.hasStart() && !slices.ContainsFunc(a.volumes, func(v *tape.Volume) bool { return !v.Regular })
}

// archiveDigest stands for all that a restore would take from an archive, less the access times.
type archiveDigest struct {
	sum   uint64
	sound bool
}

// digest reads the archive through descriptors of its own, the first time that it is asked.
func (a *archive) digest(ctx context.Context) archiveDigest {
	if a.digested == nil {
		a.digested = new(readDigest(ctx, a.volumes))
	}
	return *a.digested
}

func readDigest(ctx context.Context, given []*tape.Volume) archiveDigest {
	var volumes []*tape.Volume
	for _, v := range given {
		again, err := tape.OpenVolume(v.Name)
		if err != nil {
			return archiveDigest{}
		}
		defer again.Close()
		volumes = append(volumes, again)
	}
	reader := tape.NewReader(ctx, volumes, func(error) {})
	defer reader.Close()
	sum, whole := xxh3.New(), true
	fmt.Fprintln(sum, xxh3.Hash(reader.InUse), xxh3.Hash(reader.Dumped))
	for f := reader.Next(); f != nil; f = reader.Next() {
		var contents contentSum
		for offset, data := range reader.Data() {
			contents.add(offset, data)
		}
		s := summarise(f, contents)
		if f.Mode.Type() == ufs.TypeDir {
			s.contents = contents
		}
		fmt.Fprintln(sum, f.Ino, s)
		whole = whole && f.Loss == nil
	}
	return archiveDigest{sum.Sum64(), whole && reader.Faults() == 0 && len(reader.Lost) == 0}
}
