//go:build linux || freebsd

package mount

import (
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs"
)

type entry struct {
	name string
	ino  ufs.Ino
	kind ufs.Mode // The old directory format has no file types, and leaves this 0.
}

func (e entry) isDot() bool { return e.name == "." || e.name == ".." }

// directory is a parsed directory. It has its entries both in their order on disk and sorted by name, and is never
// changed. If damage is not nil, entries may be missing.
type directory struct {
	entries, sorted []entry
	damage          error
}

func newDirectory(entries []entry, damage error) *directory {
	sorted := slices.Clone(entries)
	slices.SortStableFunc(sorted, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return &directory{entries: entries, sorted: sorted, damage: damage}
}

func (d *directory) lookup(name string) (entry, bool) {
	i, ok := slices.BinarySearchFunc(d.sorted, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	if !ok {
		return entry{}, false
	}
	return d.sorted[i], true
}

// memory estimates how many bytes d occupies.
func (d *directory) memory() int64 { return 128 + 80*int64(len(d.entries)) }
