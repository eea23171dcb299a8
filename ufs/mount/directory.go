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
	kind ufs.Mode // 0 in the old directory format
}

func (e entry) isDot() bool { return e.name == "." || e.name == ".." }

// directory is a parsed directory. It is never changed.
type directory struct {
	entries []entry // in the order on disk
	sorted  []entry // by name
	damage  error   // why entries may be missing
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

// memory is roughly the bytes that d holds.
func (d *directory) memory() int64 { return 128 + 80*int64(len(d.entries)) }
