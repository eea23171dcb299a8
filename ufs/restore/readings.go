package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// checkOneReading refuses archives that could stand for more than one final state. Two archives that hold the same
// files are no conflict. Of two copies of one dump, the chain gets the undamaged one.
func (c *chain) checkOneReading(ctx context.Context, now time.Time) error {
	var conflicts []string
	for i, other := range c.unused {
		if other.ignored {
			continue
		}
		at := slices.IndexFunc(c.archives, func(a *archive) bool { return sameDump(a, other) })
		isCopy, why := at >= 0, "they have the same dates, and may hold different files"
		if !isCopy {
			at, why = 0, c.whyMayBeNewer(other, tape.MomentOf(now))
		}
		chosen := c.archives[at]
		canCompare := chosen.Base.Equal(other.Base) && chosen.BaseID == other.BaseID && chosen.canReread() && other.canReread()
		switch {
		case why == "" || chosen.name() == other.name():
		case canCompare && isCopy && !other.digest().undamaged:
		case canCompare && isCopy && !chosen.digest().undamaged:
			c.archives[at], c.unused[i] = other, chosen
		case !canCompare || chosen.digest() != other.digest():
			conflicts = append(conflicts, fmt.Sprintf("either %s or %s may be the newer: %s", chosen.describe(), other.describe(), why))
		}
	}
	if err := ctx.Err(); err != nil || len(conflicts) == 0 {
		return err
	}
	for _, line := range conflicts {
		c.note("%s", line)
	}
	return errors.New("the archives allow more than one reading; give only those of the one that you want")
}

func (a *archive) describe() string {
	if a.Made != 0 {
		return fmt.Sprintf("%s (level %d, made %s)", a.name(), a.Level, date(a.Made.Time()))
	}
	return fmt.Sprintf("%s (level %d, %s)", a.name(), a.Level, date(a.Date))
}

func (a *archive) canReread() bool {
	return a.hasStart() && !slices.ContainsFunc(a.volumes, func(v *tape.Volume) bool { return !v.Regular })
}

// archiveDigest is a hash of all that a restore would take from an archive, except the access times.
type archiveDigest struct {
	sum       uint64
	undamaged bool
}

// readDigest opens the volumes again, so that the restore can still read them.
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
		contents, _ := readContents(reader, f, true)
		s := summarise(f, contents)
		if f.Mode.Type() == ufs.TypeDir {
			s.contents = contents
		}
		fmt.Fprintln(sum, f.Ino, s)
		whole = whole && f.Loss == nil
	}
	return archiveDigest{sum.Sum64(), whole && reader.Faults() == 0 && len(reader.Lost) == 0}
}
