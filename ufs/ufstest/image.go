package ufstest

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// Image reads an undamaged volume in the simplest way, with no cache and no read planning. Any damage ends the test.
type Image struct {
	Super *ufs.Superblock

	t testing.TB
	r io.ReaderAt
}

// ReadImage describes the tree in the image at path. Whiteouts are left out.
func ReadImage(t testing.TB, path string) Manifest {
	t.Helper()
	return OpenImage(t, path).Manifest()
}

// OpenImage opens the image at path until the test ends.
func OpenImage(t testing.TB, path string) *Image {
	t.Helper()
	file, err := os.Open(path)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	size, err := file.Seek(0, io.SeekEnd)
	testenv.Must(t, err)
	return NewImage(t, file, size)
}

// NewImage opens the volume in r.
func NewImage(t testing.TB, r io.ReaderAt, size int64) *Image {
	t.Helper()
	super, err := ufs.ReadSuperblock(r, size)
	testenv.Must(t, err)
	return &Image{super, t, r}
}

// Read returns the volume's bytes at e.
func (m *Image) Read(e ufs.Extent) []byte {
	data := make([]byte, e.Length)
	_, err := m.r.ReadAt(data, e.Offset)
	testenv.Must(m.t, err)
	return data
}

// Inode returns an inode, which may be free.
func (m *Image) Inode(ino ufs.Ino) *ufs.Inode {
	in := new(ufs.Inode)
	raw := m.Read(ufs.Extent{Offset: m.Super.InodeOffset(ino), Length: int64(m.Super.InodeSize)})
	if err := m.Super.ParseInode(ino, raw, in); err != nil {
		m.t.Fatalf("inode %d: %v", ino, err)
	}
	return in
}

// Lookup returns the inode at a path from the root. It follows no symlinks.
func (m *Image) Lookup(path string) *ufs.Inode {
	m.t.Helper()
	in := m.Inode(ufs.RootIno)
names:
	for name := range strings.SplitSeq(path, "/") {
		for _, e := range m.Entries(in) {
			if string(e.Name) == name {
				in = m.Inode(e.Ino)
				continue names
			}
		}
		m.t.Fatalf("%q is not in the image", path)
	}
	return in
}

// Map returns where a file's data lies, in the file's order, and its indirect blocks.
func (m *Image) Map(in *ufs.Inode) (runs []ufs.Run, indirect []ufs.Indirect) {
	var descend func([]ufs.Run, []ufs.Indirect, error)
	descend = func(found []ufs.Run, below []ufs.Indirect, err error) {
		testenv.Must(m.t, err)
		runs, indirect = append(runs, found...), append(indirect, below...)
		for _, block := range below {
			descend(m.Super.Expand(in, block, m.Read(block.Extent), nil, nil))
		}
	}
	descend(m.Super.Direct(in, nil, nil))
	return runs, indirect
}

// Contents returns the whole data of a file, directory or symlink.
func (m *Image) Contents(in *ufs.Inode) []byte {
	if target, ok := m.Super.InlineLink(in); ok {
		return target
	}
	data := make([]byte, in.Size)
	runs, _ := m.Map(in)
	for _, run := range runs {
		copy(data[run.Logical:], m.Read(run.Extent))
	}
	return data
}

// Entries returns all of a directory's entries, in their order on disk.
func (m *Image) Entries(dir *ufs.Inode) (entries []ufs.DirEntry) {
	for e, err := range m.Super.DirFormat().Entries(m.Contents(dir)) {
		testenv.Must(m.t, err)
		entries = append(entries, e)
	}
	return entries
}

// AttrArea returns a file's raw extended attributes.
func (m *Image) AttrArea(in *ufs.Inode) (area []byte) {
	extents, err := m.Super.AttrExtents(in, nil)
	testenv.Must(m.t, err)
	for _, e := range extents {
		area = append(area, m.Read(e)...)
	}
	return area
}

// Attrs returns a file's extended attributes, in their order on disk.
func (m *Image) Attrs(in *ufs.Inode) (attrs []ufs.ExtAttr) {
	for a, err := range ufs.ExtAttrs(m.Super.Order, m.AttrArea(in)) {
		testenv.Must(m.t, err)
		attrs = append(attrs, a)
	}
	return attrs
}

// Walk visits every path except whiteouts, parents first. Paths have the form of Row.Path, but are not escaped.
func (m *Image) Walk(visit func(path string, in *ufs.Inode)) { m.walk(".", ufs.RootIno, visit) }

func (m *Image) walk(path string, ino ufs.Ino, visit func(string, *ufs.Inode)) {
	in := m.Inode(ino)
	if in.Mode == 0 {
		m.t.Fatalf("%q names the free inode %d", path, ino)
	}
	visit(path, in)
	if in.Mode.Type() != ufs.TypeDir {
		return
	}
	for _, e := range m.Entries(in) {
		if name := string(e.Name); name != "." && name != ".." && e.Ino != ufs.WhiteoutIno {
			m.walk(path+"/"+name, e.Ino, visit)
		}
	}
}

// Manifest describes the whole tree.
func (m *Image) Manifest() Manifest {
	var rows Manifest
	m.Walk(func(path string, in *ufs.Inode) {
		var content string
		switch in.Mode.Type() {
		case ufs.TypeFile:
			digest := NewDigest(in.Size)
			runs, _ := m.Map(in)
			for _, run := range runs {
				digest.Add(run.Logical, m.Read(run.Extent))
			}
			content = digest.Sum()
		case ufs.TypeSymlink:
			content = string(m.Contents(in))
		}
		rows = append(rows, NewRow(path, &in.Attr, content))
	})
	return rows.Sorted()
}
