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
	names   []byte // names holds the names of all entries, end to end.
	entries []entry
	damage  error
	// archiveIndex is the position in the chain of the archive that holds this copy. The newest has 0.
	archiveIndex int

	// tree.arrange sets these fields.
	parent   *directory
	name     string
	depth    int
	inTree   bool // inTree says that a path from the root leads here.
	selected bool // selected is false for a directory that only leads to selected paths.
}

type entry struct {
	ino      ufs.Ino
	nameAt   uint32
	nameSize uint8
	kind     uint8 // kind is a ufs.Mode.EntryType, or 0 if the directory does not record types.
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

// treePath is a path in the tree, which is joined into a string only when it is printed. The zero value is the root.
type treePath struct {
	dir  *directory
	name string
}

func (d *directory) path() treePath { return treePath{d.parent, d.name} }

func (p treePath) String() string {
	var parts []string
	for ; p.dir != nil; p = p.dir.path() {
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

func (l link) path() treePath { return treePath{l.dir, string(l.dir.nameOf(l.dir.entries[l.entry]))} }

// tree is a name space. After arrange, dirs and links hold only the selected paths, no directory has the same name
// twice, and each directory has only one name.
type tree struct {
	byIno map[ufs.Ino]*directory
	dirs  []*directory // Parents come before their children.
	links []link       // The links are sorted by inode number.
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

// dropFormerNames leaves each directory only the name that it has in the newest archive that names it. The old copy
// of a nodump directory still names directories that have since been moved out of it.
func (t *tree) dropFormerNames() {
	newest := make(map[ufs.Ino]int, len(t.byIno))
	for _, d := range t.byIno {
		for _, e := range d.entries {
			if i, named := newest[e.ino]; t.byIno[e.ino] != nil && (!named || d.archiveIndex < i) {
				newest[e.ino] = d.archiveIndex
			}
		}
	}
	for _, d := range t.byIno {
		d.entries = slices.DeleteFunc(d.entries, func(e entry) bool {
			i, isDir := newest[e.ino]
			return isDir && i < d.archiveIndex
		})
	}
}

// selection is a node in a tree of the names that make up the selected paths.
type selection struct {
	below map[string]*selection
	path  string // path is the selected path that ends here, as the user wrote it, or "".
	found bool
}

// newSelection returns the tree's root, and the node at which each path ends. Giving no path selects everything.
func newSelection(paths []string) (root *selection, ends []*selection) {
	root = &selection{below: map[string]*selection{}}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	for _, p := range paths {
		s := root
		for name := range strings.FieldsFuncSeq(path.Clean("/"+p), func(r rune) bool { return r == '/' }) {
			if s.below[name] == nil {
				s.below[name] = &selection{below: map[string]*selection{}}
			}
			s = s.below[name]
		}
		s.path, ends = cmp.Or(p, "."), append(ends, s)
	}
	return root, ends
}

// arrange fills dirs and links by walking the selected paths from the root, and reports what is wrong with them.
func (t *tree) arrange(paths []string, r *report) {
	root := t.byIno[ufs.RootIno]
	if root == nil {
		r.problem("the root directory is missing")
		return
	}
	top, ends := newSelection(paths)
	top.found, root.selected = true, top.path != ""
	t.visit(root, top, r)
	slices.SortStableFunc(t.links, func(a, b link) int { return cmp.Compare(a.ino, b.ino) })
	for _, s := range ends {
		if !s.found {
			r.problem("%s: no such path; paths start at the root of the dumped volume", s.path)
		}
	}
}

// visit adds d and the selected names below it to the tree. s is nil if no selected path passes through d.
func (t *tree) visit(d *directory, s *selection, r *report) {
	d.inTree = true
	t.dirs = append(t.dirs, d)
	if err := cmp.Or(d.file.Loss, d.damage); err != nil {
		r.problem("%s: %v", d.path(), err)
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
		selected := d.selected || below != nil && below.path != ""
		child := t.byIno[e.ino]
		if !selected && (below == nil || child == nil) {
			continue
		}
		if below != nil {
			below.found = true
		}
		twice := bytes.Equal(name, last)
		last = name
		switch {
		case twice:
			r.problem("%s: the directory holds this name twice; the first counts", treePath{d, string(name)})
		case e.ino == ufs.WhiteoutIno:
			r.groupNote("whiteouts are passed over", treePath{d, string(name)})
		case child == nil:
			t.links = append(t.links, link{d, e.ino, uint32(len(d.entries))})
			d.entries = append(d.entries, e)
		case child.inTree:
			r.problem("%s: is a second name of the directory %s", treePath{d, string(name)}, child.path())
		case d.depth == maxDepth:
			r.groupProblem(fmt.Sprintf("more than %d directories deep", maxDepth), treePath{d, string(name)})
		default:
			child.parent, child.name, child.depth, child.selected = d, string(name), d.depth+1, selected
			d.entries = append(d.entries, e)
			t.visit(child, below, r)
		}
	}
}
