// Package partition finds the UFS volume on a disk or in an image: bare, or
// behind a GPT, an MBR or a BSD disklabel.
//
// Tables only say where to look. A partition is a volume when it holds a
// superblock, whatever type its table gives it.
package partition

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/display"
)

// WholeDisk is the ID of a volume that no table names.
const WholeDisk = "0"

// Volume is a partition that holds a UFS superblock.
type Volume struct {
	ID             string // ID is like "2", "1e" or "a", or is WholeDisk. It does not depend on how the volume was chosen.
	Label          string // Label is the name in the GPT entry.
	Offset, Length int64
	Super          *ufs.Superblock

	aliases []string // aliases holds the IDs of other entries that start at the same byte.
	err     error    // If set, err says why Super is unusable.
}

// Find returns the volume that choice names by number, label or letter, or the
// only volume if choice is empty. A bare volume costs one read. Errors begin
// with path.
func Find(r io.ReaderAt, size int64, path, choice string) (Volume, error) {
	v, err := newDisk(r, size).find(path, choice)
	if err != nil {
		return Volume{}, fmt.Errorf("%s: %w", display.Text(path), err)
	}
	return v, nil
}

func (d *disk) find(path, choice string) (Volume, error) {
	// Check for a container first, because a sparse VMDK can have a superblock at the same offset as a raw image.
	if err := describeContainer(d.bytes(0, min(d.size, 512)), path); err != nil {
		return Volume{}, err
	}
	if volumes := d.volumes(); len(volumes) > 0 {
		return choose(volumes, choice)
	}
	if len(slices.Concat(d.tables()...)) > 0 {
		return Volume{}, fmt.Errorf("%w, nor in any partition", ufs.ErrNotUFS)
	}
	return Volume{}, ufs.ErrNotUFS
}

func choose(volumes []Volume, choice string) (Volume, error) {
	matches := matching(volumes, choice)
	switch {
	case len(matches) > 1:
		return Volume{}, fmt.Errorf("%d UFS volumes; choose one with --partition: %s", len(matches), list(matches))
	case len(matches) == 0 && len(volumes) == 1 && volumes[0].ID == WholeDisk:
		return Volume{}, fmt.Errorf("no partition %q: this is a bare volume, which needs no --partition", choice)
	case len(matches) == 0:
		return Volume{}, fmt.Errorf("no UFS volume in partition %q; there is one in %s", choice, list(volumes))
	}
	v := matches[0]
	if v.err != nil && v.ID != WholeDisk {
		return v, fmt.Errorf("partition %s: %w", v.ID, v.err)
	}
	return v, v.err
}

// matching returns the volumes that choice names. It tries IDs before labels, so that a label cannot hide a number.
func matching(volumes []Volume, choice string) []Volume {
	if choice == "" {
		return volumes
	}
	for _, matches := range []func(Volume) bool{
		func(v Volume) bool { return v.ID == choice },
		func(v Volume) bool { return v.slice() == choice || v.letter() == choice },
		func(v Volume) bool { return slices.Contains(v.aliases, choice) },
		func(v Volume) bool { return v.Label == choice },
		func(v Volume) bool { return v.err == nil && v.Super.Label == choice },
	} {
		found := slices.DeleteFunc(slices.Clone(volumes), func(v Volume) bool { return !matches(v) })
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func (v Volume) letter() string { return strings.TrimLeft(v.ID, "0123456789") }
func (v Volume) slice() string  { return strings.TrimSuffix(v.ID, v.letter()) }

func list(volumes []Volume) string {
	var items []string
	for _, v := range volumes {
		facts := []string{humanize.IBytes(uint64(v.Length))}
		if v.ID == WholeDisk {
			facts = append(facts, "the whole disk")
		}
		if v.Label != "" {
			facts = append(facts, "label "+v.Label)
		}
		if v.err != nil {
			facts = append(facts, "damaged")
		} else {
			if v.Super.Label != "" && v.Super.Label != v.Label {
				facts = append(facts, "label "+v.Super.Label)
			}
			if v.Super.MountPoint != "" {
				facts = append(facts, "last on "+v.Super.MountPoint)
			}
		}
		items = append(items, fmt.Sprintf("%s (%s)", v.ID, strings.Join(facts, ", ")))
	}
	return display.Text(strings.Join(items, ", "))
}

// volumes returns the volumes in the table that has the most valid ones. It adds a volume at the start of
// the disk, unless the table lists that too.
func (d *disk) volumes() []Volume {
	var named []Volume
	for _, table := range d.tables() {
		if found := d.probeAll(table); countValid(found) > countValid(named) || len(named) == 0 {
			named = found
		}
	}
	bare, isBare := d.probe(entry{id: WholeDisk, length: d.size})
	atStart := slices.IndexFunc(named, func(v Volume) bool { return v.Offset == 0 })
	switch {
	case !isBare:
		return named
	case len(named) == 0:
		return []Volume{bare}
	case len(named) == 1 && atStart == 0:
		bare.aliases = append([]string{named[0].ID}, named[0].aliases...)
		return []Volume{bare}
	case atStart >= 0 || bare.err != nil:
		return named
	}
	// Either the table or the superblock is left over from an earlier use of
	// the disk, and only the user knows which.
	return append([]Volume{bare}, named...)
}

func countValid(volumes []Volume) (n int) {
	for _, v := range volumes {
		if v.err == nil {
			n++
		}
	}
	return n
}

// probeAll returns the volumes in a table. Each appears once, under the first entry that names it.
func (d *disk) probeAll(table []entry) []Volume {
	var found []Volume
	for _, e := range table {
		if i := slices.IndexFunc(found, func(v Volume) bool { return v.Offset == e.offset }); i >= 0 {
			found[i].aliases = append(found[i].aliases, e.id)
		} else if v, ok := d.probe(e); ok {
			found = append(found, v)
		}
	}
	return found
}

func (d *disk) probe(e entry) (Volume, bool) {
	if e.offset < 0 || e.offset >= d.size || e.length <= 0 {
		return Volume{}, false
	}
	v := Volume{ID: e.id, Label: e.label, Offset: e.offset, Length: min(e.length, d.size-e.offset)}
	d.load(v.Offset)
	v.Super, v.err = ufs.ReadSuperblock(io.NewSectionReader(d, v.Offset, v.Length), v.Length)
	return v, !errors.Is(v.err, ufs.ErrNotUFS)
}
