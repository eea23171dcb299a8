package dump

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
)

// Result describes an archive that has been written.
type Result struct {
	Records int64
	Volumes int
	// Damaged counts the files and directories that are not whole in the
	// archive. ReadErrors counts those of them that lie in bad sectors.
	Damaged, ReadErrors int
	// Changed counts those that changed on a mounted volume while it was dumped.
	Changed int
}

// Write writes the archive, and names in the log each file that is not whole.
// The medium's owner commits it.
func (p *Plan) Write(ctx context.Context, m tape.Medium) (Result, error) {
	w, err := tape.NewWriter(m, p.info(), p.options.BlockKiB)
	if err != nil {
		return Result{}, err
	}
	p.writer.Store(w)
	a := archiver{Plan: p, w: w, changed: make(ufs.Bitmap, len(p.dumped))}
	err = a.write(ctx)
	a.result.Records, a.result.Volumes = w.Records(), w.Volumes()
	return a.result, err
}

func (p *Plan) info() tape.Info {
	info := tape.Info{
		Date: p.Date, Base: p.Base, Level: p.options.Level, Label: "none",
		FileSystem: cmp.Or(p.target.MountPoint, "an unlisted file system"), Device: p.target.Name, Host: p.options.Host,
		Order: p.volume.Super.Order, ListsLosses: true, KeptIfDamaged: p.options.KeptIfDamaged, Lineage: p.Lineage,
	}
	if p.options.NoDates {
		info.Date, info.Base, info.Lineage = time.Time{}, time.Time{}, tape.Lineage{}
	}
	return info
}

// archiver carries out passes III and IV.
type archiver struct {
	*Plan
	w       *tape.Writer
	result  Result
	trouble []trouble
	// truncated says that there was more trouble than is named.
	truncated bool
	// changed has the inodes that are no longer as the scan saw them.
	changed ufs.Bitmap
}

func (a *archiver) write(ctx context.Context) error {
	v := a.volume
	inUse := v.InUse.Without(a.markedFree)
	// A lost inode stays in the map if the base holds the same file, so that restore keeps that copy.
	inUse.Add(a.faults.lost.And(a.faults.inBase))
	if err := a.w.Maps(inUse, a.dumped); err != nil {
		return err
	}
	a.options.Log("dumping (Pass III) [directories]")
	if err := a.writeDirectories(ctx, a.dumped.And(v.Dirs)); err != nil {
		return err
	}
	a.options.Log("dumping (Pass IV) [regular files]")
	if err := a.writeFiles(ctx); err != nil {
		return err
	}
	// This check comes before the end records, because no reader takes an archive without them for complete.
	if err := v.Monitor.CheckAtRest(ctx); err != nil {
		return err
	}
	if err := a.w.Close(a.unwrittenLosses()...); err != nil {
		return err
	}
	return a.report(ctx)
}

// header returns a file's attributes as the archive has them. The map already lists
// the inode, so one that has been deleted since the scan is written as an empty placeholder.
func (a *archiver) header(in *ufs.Inode, gone bool, standIn ufs.Mode) ufs.Attr {
	if gone {
		return ufs.Attr{Ino: in.Ino, Mode: standIn}
	}
	attr := in.Attr
	if a.options.NoAtime {
		attr.Atime = attr.Mtime
	}
	return attr
}

func (a *archiver) writeDirectories(ctx context.Context, which ufs.Bitmap) error {
	if a.volume.Source.MayBeWritten() {
		return a.writeLiveDirectories(ctx, which)
	}
	for dir, err := range a.volume.Directories(ctx, which) {
		if err == nil {
			err = a.writeDirectory(dir, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeDirectory leaves out the names of the stale inodes.
func (a *archiver) writeDirectory(dir *volume.Directory, stale map[ufs.Ino]bool) error {
	format := a.volume.Super.DirFormat()
	gone := a.sinceScan(dir.Inode) != ufs.SameFile
	attr := a.header(dir.Inode, gone, ufs.TypeDir)
	data, damage := format.Portable(dir.Data), cmp.Or(damageOf(dir, format), a.faults.damaged[attr.Ino])
	if gone {
		data, damage = nil, dir.Damage
	}
	if damage != nil || len(data) == 0 || len(stale) > 0 {
		data = a.rebuild(attr.Ino, data, stale)
	}
	attr.Size = int64(len(data))
	_ = a.w.Begin(&attr) // The writer keeps its first error, and End returns it.
	_ = a.w.Data([]ufs.Span{{Length: attr.Size}}, data)
	if !gone && dir.Attrs != nil {
		_ = a.w.Attrs(dir.Attrs)
	}
	return a.end(attr.Ino, ending{damage: damage, gone: gone})
}

// rebuild returns a directory with its valid entries that are not stale. It always
// has "." and "..", even if those were lost.
func (a *archiver) rebuild(dir ufs.Ino, portable []byte, stale map[ufs.Ino]bool) []byte {
	format := ufs.DirFormat{Order: a.volume.Super.Order, Block: 512}
	entries := []ufs.DirEntry{
		{Ino: dir, Type: ufs.TypeDir.EntryType(), Name: []byte(".")},
		{Ino: cmp.Or(a.tree.parent(dir), ufs.RootIno), Type: ufs.TypeDir.EntryType(), Name: []byte("..")},
	}
	for e, err := range format.Entries(portable) {
		if err == nil && !isDot(e.Name) && !stale[e.Ino] {
			entries = append(entries, e)
		}
	}
	return format.Pack(slices.Values(entries), 0)
}

// chunksBetweenChecks sets how soon a dump notices that its image has been written to.
const chunksBetweenChecks = 256

func (a *archiver) writeFiles(ctx context.Context) error {
	files := a.files
	if files == nil {
		files = a.volume.Read(ctx, a.dumped.Without(a.volume.Dirs))
	}
	var end ending
	chunks := 0
	for c, err := range files {
		if chunks++; err == nil && chunks%chunksBetweenChecks == 0 {
			err = a.volume.Monitor.CheckImage()
		}
		if err != nil {
			return err
		}
		if c.First {
			now := a.sinceScan(c.Inode)
			if end = (ending{gone: c.Deleted || now != ufs.SameFile}); now == ufs.UnknownFile {
				end.damage = volume.ErrUnknownFile
			}
			attr := a.header(c.Inode, end.gone, ufs.TypeFile)
			if c.Truncated && !end.gone {
				attr.Size = c.Length
			}
			_ = a.w.Begin(&attr) // The writer keeps its first error.
		}
		end = ending{damage: cmp.Or(end.damage, c.Damage), gone: end.gone || c.Deleted, cut: c.Truncated, cutLength: c.Length}
		switch {
		case end.gone:
		case c.Attrs:
			err = a.w.Attrs(c.Data)
		case c.Truncated:
			err = a.w.Data(below(c.Length, c.Spans, c.Data))
		default:
			err = a.w.Data(c.Spans, c.Data)
		}
		if c.Last {
			err = a.end(c.Inode.Ino, end)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// below returns the part of a chunk that lies within a file of this length.
func below(length int64, spans []ufs.Span, data []byte) (kept []ufs.Span, _ []byte) {
	var size int64
	for _, s := range spans {
		if s.Length = min(s.Length, length-s.Offset); s.Length > 0 {
			kept, size = append(kept, s), size+s.Length
		}
	}
	return kept, data[:size]
}

// ending records what happened to a file while it was written.
type ending struct {
	damage    error
	gone, cut bool
	cutLength int64
}

func (a *archiver) end(ino ufs.Ino, e ending) error {
	switch {
	case e.damage != nil:
		a.damaged(ino, e.damage)
	case e.gone:
		a.changed.Set(ino)
		return a.w.EndDeleted()
	case e.cut:
		a.changed.Set(ino)
		return a.w.EndTruncated(e.cutLength)
	}
	return a.w.End(e.damage != nil)
}
