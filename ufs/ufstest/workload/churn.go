package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

// Churn advances the clock by a day, makes some dozens of the changes that caches and incremental dumps tend to
// get wrong, and syncs. It works on a volume of any format from 8 MiB up, empty or not, and never fills it.
// Every change shows in an inode's ctime, and nothing is marked nodump.
func Churn(fs *mkfs.FS, r *rand.Rand) {
	c := churn{fs: fs, content: &content{Rand: r}}
	fs.Advance(23 * time.Hour)
	fs.LastMount = fs.Now
	for range 20 + r.IntN(40) {
		c.listPaths()
		switch paths := len(c.dirs) + len(c.files) + len(c.others); {
		case fs.Free() < max(fs.Super.Size/4, 48*fs.Super.BytesMapped(0)) || paths > int(min(fs.Super.Inodes()/2, 300)):
			c.remove()
		case len(c.files) < 4:
			c.addFile()
		default:
			pick(r, changes)(&c)
		}
	}
	fs.Advance(time.Hour)
	fs.Sync()
}

// changes lists what Churn picks from. The common changes appear more than once, to be picked more often.
var changes = []func(*churn){
	(*churn).addFile, (*churn).addFile, (*churn).addFile, (*churn).addDir, (*churn).addDir, (*churn).addSpecial, (*churn).addMany,
	(*churn).overwrite, (*churn).overwrite, (*churn).overwriteAndBackdate, (*churn).recreate, (*churn).recreate,
	(*churn).grow, (*churn).truncate, (*churn).punchTail, (*churn).writeFar,
	(*churn).link, (*churn).rename, (*churn).swap, (*churn).changeType, (*churn).remove,
	(*churn).changeInode, (*churn).setAttrs,
}

type churn struct {
	*content
	fs                  *mkfs.FS
	dirs, files, others []string // The first of dirs is the root.
}

func (c *churn) listPaths() {
	c.dirs, c.files, c.others = append(c.dirs[:0], "."), c.files[:0], c.others[:0]
	for i := 0; i < len(c.dirs); i++ {
		dir := c.fs.At(c.dirs[i])
		for _, name := range dir.Names() {
			list := &c.others
			if node, ok := dir.Lookup(name); !ok {
				continue // The name is a whiteout.
			} else if kind := node.Stat().Mode.Type(); kind == ufs.TypeDir {
				list = &c.dirs
			} else if kind == ufs.TypeFile {
				list = &c.files
			}
			*list = append(*list, c.dirs[i]+"/"+name)
		}
	}
}

func (c *churn) anyFile() mkfs.Node { return c.fs.At(pick(c.Rand, c.files)) }

// anyPath first picks a kind of file, so that directories are picked often although there are few of them.
func (c *churn) anyPath() string {
	kinds := slices.DeleteFunc([][]string{c.dirs[1:], c.files, c.files, c.others}, func(l []string) bool { return len(l) == 0 })
	return pick(c.Rand, pick(c.Rand, kinds))
}

func (c *churn) newPath() string {
	dir := pick(c.Rand, c.dirs)
	if len(dir) > 300 {
		dir = "."
	}
	for {
		name := fmt.Sprint(pick(c.Rand, []string{"a", "b", "file", "x y", "grüße", "\xff\t\n", strings.Repeat("n", 252)}), 100+c.IntN(900))
		if _, taken := c.fs.At(dir).Lookup(name); !taken {
			return dir + "/" + name
		}
	}
}

// size returns a random size, often at or next to the end of a sector, a fragment, a block or the direct blocks.
func (c *churn) size() int {
	block := c.fs.Super.BlockSize
	edge := pick(c.Rand, []int{1, 512, 1024, 1024, c.fs.Super.FragSize, c.fs.Super.FragSize, block, block, 3 * block, 12 * block})
	if c.IntN(2) == 0 {
		return c.IntN(edge + edge/4 + 1)
	}
	return edge + c.IntN(3) - 1
}

func (c *churn) addFile() { c.fs.WriteFile(c.newPath(), c.next(c.size())) }
func (c *churn) addDir()  { c.fs.Mkdir(c.newPath()) }
func (c *churn) grow()    { c.anyFile().Append(c.next(c.size())) }
func (c *churn) link()    { c.fs.Link(pick(c.Rand, c.files), c.newPath()) }
func (c *churn) remove()  { c.fs.Remove(c.anyPath()) }

func (c *churn) addMany() {
	dir := c.fs.Mkdir(c.newPath())
	for i := range c.IntN(30) {
		dir.WriteFile(fmt.Sprintf("%0*d", 1+c.IntN(200), i), c.next(c.IntN(2)*100))
	}
}

func (c *churn) addSpecial() { c.makeSpecial(c.newPath()) }

func (c *churn) makeSpecial(path string) {
	switch c.IntN(4) {
	case 0:
		c.fs.Mknod(path, pick(c.Rand, []ufs.Mode{ufs.TypeChar, ufs.TypeBlock})|0o600, uint64(c.IntN(1<<16)))
	case 1:
		c.fs.Mknod(path, ufs.TypeFIFO|0o644, 0)
	default:
		length := pick(c.Rand, []int{1, 59, 60, 119, 120, 1023})
		c.fs.Symlink(strings.Repeat(fmt.Sprint(c.IntN(10)), length), path)
	}
}

func (c *churn) overwrite() { c.overwritePart(c.anyFile()) }

func (c *churn) overwritePart(file mkfs.Node) {
	size := file.Stat().Size
	at := c.Int64N(max(size, 1))
	file.WriteAt(c.next(int(min(size-at, int64(c.size())))), at)
}

func (c *churn) overwriteAndBackdate() {
	file := c.anyFile()
	before := file.Stat()
	c.overwritePart(file)
	file.Chtimes(before.Atime.Time(), before.Mtime.Time())
}

// recreate replaces a file by one with other contents but the same name, size and mtime.
// The new file usually gets the same inode and blocks.
func (c *churn) recreate() {
	path := pick(c.Rand, c.files)
	before := c.fs.At(path).Stat()
	c.fs.Remove(path)
	c.fs.WriteFile(path, c.next(int(min(before.Size, 14*c.fs.Super.BytesMapped(0))))).Chtimes(before.Atime.Time(), before.Mtime.Time())
}

func (c *churn) truncate() { c.anyFile().Truncate(int64(c.size())) }

// punchTail turns a file's tail into a hole of the same size.
func (c *churn) punchTail() {
	file := c.anyFile()
	size := file.Stat().Size
	file.Truncate(c.Int64N(size + 1)).Truncate(size)
}

// writeFar writes near the start of the single indirect block's range, or of the double one's if that is within 16 MiB.
func (c *churn) writeFar() {
	super := c.fs.Super
	at := 12 * super.BytesMapped(0)
	if super.BytesMapped(1) <= 16*mib {
		at += c.Int64N(2) * super.BytesMapped(1)
	}
	c.anyFile().WriteAt(c.next(1+c.IntN(2*super.BlockSize)), at+(c.Int64N(9)-3)*super.BytesMapped(0)/2)
}

func nested(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}

// rename moves a file of any type, sometimes onto an existing file.
func (c *churn) rename() {
	from, to := c.anyPath(), c.newPath()
	if c.IntN(3) == 0 {
		to = pick(c.Rand, c.files)
	}
	if !nested(from, to) {
		c.fs.Rename(from, to)
	}
}

func (c *churn) swap() {
	if a, b := c.anyPath(), c.anyPath(); !nested(a, b) {
		c.fs.Rename(a, "swapping")
		c.fs.Rename(b, a)
		c.fs.Rename("swapping", b)
	}
}

func (c *churn) changeType() {
	path := c.anyPath()
	c.fs.Remove(path)
	switch c.IntN(4) {
	case 0:
		c.fs.Mkdir(path).WriteFile("inside", c.next(c.size()))
	case 1:
		c.fs.WriteFile(path, c.next(c.size()))
	case 2:
		c.makeSpecial(path)
	default:
		if !c.fs.Super.DirFormat().Old {
			c.fs.Whiteout(path)
		}
	}
}

func (c *churn) changeInode() {
	switch file := c.anyFile(); c.IntN(4) {
	case 0:
		file.Chmod(pick(c.Rand, []ufs.Mode{0o600, 0o664, 0o755, 0o4755}))
	case 1:
		c.fs.At(c.anyPath()).Chown(uint32(c.IntN(60000)), uint32(c.IntN(60000)))
	case 2:
		when := time.Unix(c.Int64N(1<<31), 0)
		file.Chtimes(when, when)
	default:
		file.Access()
	}
}

func (c *churn) setAttrs() {
	if c.fs.Super.Version == 1 {
		return
	}
	node := c.fs.At(pick(c.Rand, pick(c.Rand, [][]string{c.dirs, c.files, c.files})))
	if c.IntN(4) == 0 {
		node.SetAttrs()
		return
	}
	value := c.next(min(c.size(), 2*c.fs.Super.BlockSize-16))
	node.SetAttrs(ufs.ExtAttr{Namespace: ufs.NamespaceUser, Name: "note", Value: value})
}
