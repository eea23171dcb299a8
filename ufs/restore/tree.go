package restore

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// maxDepth bounds recursion, and the length of a path.
const maxDepth = 1 << 14

type directory struct {
	file    *tape.File
	names   []byte
	entries []entry
	damage  error
	// age is the place of its archive in the chain, from 0 for the newest.
	age int

	// Set by tree.arrange.
	parent *directory
	name   string
	depth  int
	placed bool
	whole  bool // selected itself, not just on the way to what is
}

type entry struct {
	ino      ufs.Ino
	nameAt   uint32
	nameSize uint8
	kind     uint8 // as ufs.Mode.EntryType, or 0
}

func (d *directory) nameOf(e entry) []byte { return d.names[e.nameAt:][:e.nameSize] }

// parse adds the entries of whole directory blocks.
func (d *directory) parse(format ufs.DirFormat, data []byte) {
	for e, err := range format.Entries(data) {
		switch {
		case err != nil:
			d.damage = ufs.ErrBadEntry
		case len(d.names) > math.MaxUint32-ufs.MaxNameLength:
			d.damage = fmt.Errorf("more than %d bytes of names", len(d.names))
		case string(e.Name) != "." && string(e.Name) != "..":
			d.entries = append(d.entries, entry{e.Ino, uint32(len(d.names)), uint8(len(e.Name)), e.Type})
			d.names = append(d.names, e.Name...)
		}
	}
}

// place is a path, put together only when it is printed. The zero place is the root.
type place struct {
	dir  *directory
	name string
}

func (d *directory) place() place { return place{d.parent, d.name} }

func (p place) String() string {
	var parts []string
	for ; p.dir != nil; p = p.dir.place() {
		parts = append(parts, p.name)
	}
	parts = append(parts, ".")
	slices.Reverse(parts)
	return strings.Join(parts, "/")
}

// link is one name of an inode that is not a directory of the tree.
type link struct {
	dir   *directory
	ino   ufs.Ino
	entry uint32
}

func (l link) place() place { return place{l.dir, string(l.dir.nameOf(l.dir.entries[l.entry]))} }

// tree is a name space. Once arranged, it holds only what is selected, with
// every name once, and one name for each directory.
type tree struct {
	byIno map[ufs.Ino]*directory
	dirs  []*directory // parents first
	links []link       // by inode
}

func newTree() *tree { return &tree{byIno: map[ufs.Ino]*directory{}} }

// indexOf returns where in t.links the first name of an inode is, or would be.
func (t *tree) indexOf(ino ufs.Ino) int {
	return sort.Search(len(t.links), func(i int) bool { return t.links[i].ino >= ino })
}

// linksOf returns the names of an inode, and its indexOf.
func (t *tree) linksOf(ino ufs.Ino) (index int, names []link) {
	index = t.indexOf(ino)
	names = t.links[index:]
	return index, names[:sort.Search(len(names), func(i int) bool { return names[i].ino > ino })]
}

// dropFormerNames leaves each directory the name that the newest archive gives it.
// The old copy of a nodump directory still names what has since been moved out of it.
func (t *tree) dropFormerNames() {
	newest := make(map[ufs.Ino]int, len(t.byIno))
	for _, d := range t.byIno {
		for _, e := range d.entries {
			if age, named := newest[e.ino]; t.byIno[e.ino] != nil && (!named || d.age < age) {
				newest[e.ino] = d.age
			}
		}
	}
	for _, d := range t.byIno {
		d.entries = slices.DeleteFunc(d.entries, func(e entry) bool {
			age, isDir := newest[e.ino]
			return isDir && age < d.age
		})
	}
}

// selection is the paths asked for, as a tree of names.
type selection struct {
	below map[string]*selection
	path  string // as given, if one ends here
	found bool
}

// newSelection takes paths from the volume's root, and returns their ends too. No path selects all.
func newSelection(paths []string) (root *selection, ends []*selection) {
	root = &selection{}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	for _, p := range paths {
		s := root
		for name := range strings.FieldsFuncSeq(path.Clean("/"+p), func(r rune) bool { return r == '/' }) {
			if s.below == nil {
				s.below = map[string]*selection{}
			}
			if s.below[name] == nil {
				s.below[name] = &selection{}
			}
			s = s.below[name]
		}
		s.path, ends = cmp.Or(p, "."), append(ends, s)
	}
	return root, ends
}

// arrange walks from the root, and reports what is wrong with the selected names.
func (t *tree) arrange(paths []string, r *report) {
	root := t.byIno[ufs.RootIno]
	if root == nil {
		r.problem("the root directory is missing")
		return
	}
	selected, ends := newSelection(paths)
	selected.found, root.whole = true, selected.path != ""
	t.visit(root, selected, r)
	slices.SortStableFunc(t.links, func(a, b link) int { return cmp.Compare(a.ino, b.ino) })
	for _, s := range ends {
		if !s.found {
			r.problem("%s: no such path; paths start at the root of the dumped volume", s.path)
		}
	}
}

func (t *tree) visit(d *directory, s *selection, r *report) {
	d.placed = true
	t.dirs = append(t.dirs, d)
	if err := cmp.Or(d.file.Loss, d.damage); err != nil {
		r.problem("%s: %v", d.place(), err)
	}
	slices.SortStableFunc(d.entries, func(a, b entry) int { return bytes.Compare(d.nameOf(a), d.nameOf(b)) })
	all, last := d.entries, []byte(nil)
	d.entries = all[:0]
	for _, e := range all {
		name := d.nameOf(e)
		var below *selection
		if s != nil {
			below = s.below[string(name)]
		}
		whole := d.whole || below != nil && below.path != ""
		child := t.byIno[e.ino]
		if !whole && (below == nil || child == nil) {
			continue
		}
		if below != nil {
			below.found = true
		}
		twice := bytes.Equal(name, last)
		last = name
		switch {
		case twice:
			r.problem("%s: the directory holds this name twice; the first counts", place{d, string(name)})
		case e.ino == ufs.WhiteoutIno:
			r.tallyNote("whiteouts are passed over", place{d, string(name)})
		case child == nil:
			t.links = append(t.links, link{d, e.ino, uint32(len(d.entries))})
			d.entries = append(d.entries, e)
		case child.placed:
			r.problem("%s: is a second name of the directory %s", place{d, string(name)}, child.place())
		case d.depth == maxDepth:
			r.tallyProblem(fmt.Sprintf("more than %d directories deep", maxDepth), place{d, string(name)})
		default:
			child.parent, child.name, child.depth, child.whole = d, string(name), d.depth+1, whole
			d.entries = append(d.entries, e)
			t.visit(child, below, r)
		}
	}
}
