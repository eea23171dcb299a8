package restore

import (
	"context"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// Item is one path of a chain's final state.
type Item struct {
	Path         string // "." or "./a/b"; raw bytes, not safe to print
	ufs.Attr            // Links counts the names that are listed, and 2 more than its subdirectories for a directory
	Major, Minor uint32
	Target       string   // of a symlink
	Attributes   []string // names
}

// List passes on the selected paths, each directory before its entries, which
// are sorted by name. One incremental archive may be listed alone.
func List(ctx context.Context, o Options, paths []string, each func(*Item) error) error {
	c, err := openChain(ctx, o)
	if err != nil {
		return err
	}
	defer c.close()
	c.explain(true)
	t := c.readTree(ctx, paths)
	items := make([]*Item, len(t.links))
	for f := range c.files(ctx, t) {
		var target linkTarget
		for _, data := range f.reader.Data() {
			if f.Mode.Type() == ufs.TypeSymlink {
				target.add(data)
			}
		}
		if f.Gone {
			continue
		}
		item := newItem(f.File, len(f.links))
		item.Target = string(target)
		items[f.index] = item
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(t.dirs) > 0 {
		if err := t.list(t.dirs[0], []byte("."), items, each); err != nil {
			return err
		}
	}
	return c.finish()
}

func newItem(f *tape.File, links int) *Item {
	item := &Item{Attr: f.Attr, Major: f.Major, Minor: f.Minor}
	item.Links, item.Size = int32(links), f.Length
	for _, a := range f.Attributes {
		item.Attributes = append(item.Attributes, a.Name)
	}
	return item
}

func (t *tree) list(d *directory, path []byte, items []*Item, each func(*Item) error) error {
	emit := func(item Item, path []byte) error {
		item.Path = string(path)
		return each(&item)
	}
	if d.whole {
		links := 2
		for _, e := range d.entries {
			if t.byIno[e.ino] != nil {
				links++
			}
		}
		if err := emit(*newItem(d.file, links), path); err != nil {
			return err
		}
	}
	dirEnd := len(path)
	for _, e := range d.entries {
		path = append(append(path[:dirEnd], '/'), d.nameOf(e)...)
		var err error
		if child := t.byIno[e.ino]; child != nil {
			err = t.list(child, path, items, each)
		} else if item := items[t.indexOf(e.ino)]; item != nil {
			err = emit(*item, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
