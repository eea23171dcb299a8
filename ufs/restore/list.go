package restore

import (
	"context"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
)

// Item is one path of a chain's final state.
type Item struct {
	Path         string // Path is "." or like "./a/b". It is raw bytes, and not safe to print.
	ufs.Attr            // Links counts only listed names. For a directory, it is 2 plus the listed subdirectories.
	Major, Minor uint32
	Target       string   // Target is set for a symlink.
	Attributes   []string // Attributes are the names of the extended attributes.
}

// List calls each for the selected paths. A directory comes before its entries, which are sorted by name. A single
// incremental archive may be listed without its base.
func List(ctx context.Context, o Options, paths []string, each func(*Item) error) error {
	c, err := openChain(ctx, o)
	if err != nil {
		return err
	}
	defer c.close()
	c.reportChain(true)
	t := c.readTree(ctx, paths)
	items := make([]*Item, len(t.links))
	for f := range c.files(ctx, t) {
		if _, target := readContents(f.reader, f.File, false); !f.Deleted {
			items[f.index] = newItem(f.File, len(f.links), target)
		}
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

func newItem(f *tape.File, links int, target linkTarget) *Item {
	item := &Item{Attr: f.Attr, Major: f.Major, Minor: f.Minor, Target: string(target)}
	item.Links, item.Size = int32(links), f.Length
	for _, a := range f.Attributes {
		item.Attributes = append(item.Attributes, a.Name)
	}
	return item
}

func (t *tree) list(d *directory, path []byte, items []*Item, each func(*Item) error) error {
	emit := func(item Item) error {
		item.Path = string(path)
		return each(&item)
	}
	if d.selected {
		links := 2
		for _, e := range d.entries {
			if t.byIno[e.ino] != nil {
				links++
			}
		}
		if err := emit(*newItem(d.file, links, nil)); err != nil {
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
			err = emit(*item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
