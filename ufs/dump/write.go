package dump

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"warmdump/ufs"
	"warmdump/ufs/tape"
	"warmdump/ufs/volume"
)

// Result is what came of writing a dump.
type Result struct {
	Records int64
	Volumes int
	// Damaged counts the files and directories that are not whole in the
	// archive, and ReadErrors those of them that bad sectors hit.
	Damaged, ReadErrors int
}

// Write writes the archive, and names in the log each file that is not whole.
// The medium's owner commits it.
func (p *Plan) Write(ctx context.Context, m tape.Medium) (Result, error) {
	w, err := tape.NewWriter(m, p.info(), p.options.BlockKiB)
	if err != nil {
		return Result{}, err
	}
	p.writer.Store(w)
	a := archiver{Plan: p, w: w}
	err = a.write(ctx)
	a.result.Records, a.result.Volumes = w.Records(), w.Volumes()
	return a.result, err
}

func (p *Plan) info() tape.Info {
	info := tape.Info{
		Date: p.Date, Base: p.Base, Level: p.options.Level, Label: "none",
		FileSystem: cmp.Or(p.target.MountPoint, "an unlisted file system"), Device: p.target.Name, Host: p.options.Host,
		Order: p.volume.Super.Order, UFS1: p.volume.Super.Version == 1,
	}
	if p.options.NoDates {
		info.Date, info.Base = time.Time{}, time.Time{}
	}
	return info
}

// archiver is passes III and IV.
type archiver struct {
	*Plan
	w       *tape.Writer
	result  Result
	trouble []trouble
	// untold says that there was more trouble than is named.
	untold bool
}

func (a *archiver) write(ctx context.Context) error {
	v := a.volume
	for ino := range a.faults.lost.All() {
		a.damaged(ino, v.WhyLost(ino))
	}
	inUse := v.InUse.Without(a.disowned)
	if !a.Base.IsZero() {
		inUse.Add(a.faults.lost) // restore then keeps an older copy, where it would otherwise delete it
	}
	if err := a.w.Maps(inUse, a.dumped); err != nil {
		return err
	}
	a.options.Log("dumping (Pass III) [directories]")
	for dir, err := range v.Directories(ctx, a.dumped.And(v.Dirs)) {
		if err == nil {
			err = a.writeDirectory(dir)
		}
		if err != nil {
			return err
		}
	}
	a.options.Log("dumping (Pass IV) [regular files]")
	if err := a.writeFiles(ctx); err != nil {
		return err
	}
	if err := a.w.Close(); err != nil {
		return err
	}
	return a.report(ctx)
}

// header returns a file's attributes as the archive has them.
func (a *archiver) header(in *ufs.Inode, isDir bool) (attr ufs.Attr, hollow bool) {
	attr, hollow = in.Attr, a.hollow.Has(in.Ino)
	if attr.Mode == 0 || (attr.Mode.Type() == ufs.TypeDir) != isDir {
		// It has gone since the scan, but the map has promised it.
		attr, hollow = ufs.Attr{Ino: in.Ino, Mode: ufs.TypeFile}, true
		if isDir {
			attr.Mode = ufs.TypeDir
		}
	}
	if hollow {
		attr.Size, attr.ExtSize = 0, 0
	}
	if a.options.NoAtime {
		attr.Atime = attr.Mtime
	}
	return attr, hollow
}

func (a *archiver) writeDirectory(dir *volume.Directory) error {
	format := a.volume.Super.DirFormat()
	attr, hollow := a.header(dir.Inode, true)
	data, damage := format.Portable(dir.Data), cmp.Or(damageOf(dir, format), a.faults.unsound[attr.Ino])
	if hollow || damage != nil || len(data) == 0 {
		data = a.rebuild(attr.Ino, data, hollow)
	}
	attr.Size = int64(len(data))
	_ = a.w.Begin(&attr) // the writer keeps its first error for End
	_ = a.w.Data([]tape.Span{{Length: attr.Size}}, data)
	if !hollow && dir.Attrs != nil {
		_ = a.w.Attrs(dir.Attrs)
	}
	return a.end(attr.Ino, damage)
}

// rebuild returns a directory that has "." and "..", whatever it has lost, and
// unless it is hollow its other sound entries.
func (a *archiver) rebuild(dir ufs.Ino, portable []byte, hollow bool) []byte {
	format := ufs.DirFormat{Order: a.volume.Super.Order, Block: 512}
	entries := []ufs.DirEntry{
		{Ino: dir, Type: ufs.TypeDir.EntryType(), Name: []byte(".")},
		{Ino: cmp.Or(a.tree.parent(dir), ufs.RootIno), Type: ufs.TypeDir.EntryType(), Name: []byte("..")},
	}
	for e, err := range format.Entries(portable) {
		if !hollow && err == nil && !isDot(e.Name) {
			entries = append(entries, e)
		}
	}
	return format.Pack(slices.Values(entries), 0)
}

func (a *archiver) writeFiles(ctx context.Context) error {
	v := a.volume
	// Hollow files are not read, but take their turn.
	var waiting []ufs.Attr
	for in, err := range v.Inodes(ctx, a.hollow.Without(v.Dirs)) {
		if err != nil {
			return err
		}
		attr, _ := a.header(in, false)
		waiting = append(waiting, attr)
	}
	writeHollow := func(upTo ufs.Ino) {
		for ; len(waiting) > 0 && waiting[0].Ino <= upTo; waiting = waiting[1:] {
			_ = a.w.Begin(&waiting[0]) // the writer keeps its first error
			_ = a.w.End(false)
		}
	}
	var attr ufs.Attr
	var hollow bool
	var damage error
	files := a.files
	if files == nil {
		files = v.Read(ctx, a.dumped.Without(v.Dirs).Without(a.hollow))
	}
	for c, err := range files {
		if err != nil {
			return err
		}
		if c.First {
			writeHollow(c.Inode.Ino)
			attr, hollow = a.header(c.Inode, false)
			damage, err = nil, a.w.Begin(&attr)
		}
		damage = cmp.Or(damage, c.Damage)
		switch {
		case hollow:
		case c.Attrs:
			err = a.w.Attrs(c.Data)
		default:
			err = a.w.Data(c.Spans, c.Data)
		}
		if c.Last {
			err = a.end(attr.Ino, damage)
		}
		if err != nil {
			return err
		}
	}
	writeHollow(math.MaxUint32)
	return nil
}

func (a *archiver) end(ino ufs.Ino, damage error) error {
	if damage != nil {
		a.damaged(ino, damage)
	}
	return a.w.End(damage != nil)
}
