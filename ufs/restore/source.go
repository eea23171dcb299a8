package restore

import (
	"bytes"
	"context"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
)

// Reference is a volume to compare a chain with. It should be opened without a disk cache.
type Reference struct {
	Name   string
	Volume *volume.Volume
	Live   bool // Live says that the volume is mounted read-write.
}

// volumeInventory describes a volume as it is now.
type volumeInventory struct {
	inventory
	changed  ufs.Bitmap // changed holds the inodes that have changed since the dump.
	excluded ufs.Bitmap // excluded holds journals, nodump files, and all that lies below a nodump directory.
	volatile ufs.Bitmap // volatile holds the files whose contents can change under an unchanged inode, or are not dumped.
}

func (s *Reference) read(ctx context.Context, dumped time.Time, r *report) (*volumeInventory, error) {
	inodes := s.Volume.Super.Inodes()
	v := &volumeInventory{inventory: inventory{tree: newTree()},
		changed: ufs.NewBitmap(inodes), excluded: ufs.NewBitmap(inodes), volatile: ufs.NewBitmap(inodes)}
	dirs, files, err := s.classify(ctx, dumped.Unix(), v)
	if err != nil {
		return nil, err
	}

	d, format := new(directory), s.Volume.Super.DirFormat()
	err = s.each(ctx, dirs, func(_ int64, data []byte) { d.parse(format, data) }, func(f *tape.File) {
		d.file, v.byIno[f.Ino] = f, d
		d = new(directory)
	})
	if err != nil {
		return nil, err
	}
	volumeReport := newReport(func(line string) { r.note("%s: %s", s.Name, line) })
	v.arrange(nil, volumeReport)
	v.excludeBelowNoDump(inodes)

	v.files = make([]summary, len(v.links))
	var sum contentSum
	err = s.each(ctx, files, sum.add, func(f *tape.File) {
		if index, links := v.linksOf(f.Ino); len(links) > 0 {
			v.files[index] = summarise(f, sum)
			if f.Loss != nil {
				volumeReport.problem("%s: %v", links[0].path(), f.Loss)
			}
		}
		sum = 0
	})
	r.problems.Add(volumeReport.problems.Load()) // What could not be read has not been compared.
	return v, err
}

// classify fills v's bitmaps and divides the inodes into directories and other files, without reading their blocks.
func (s *Reference) classify(ctx context.Context, dumped int64, v *volumeInventory) (dirs, files ufs.Bitmap, _ error) {
	inodes := s.Volume.Super.Inodes()
	dirs, files = ufs.NewBitmap(inodes), ufs.NewBitmap(inodes)
	usedSinceDump := s.Live
	for in, err := range s.Volume.Inodes(ctx, s.Volume.InUse) {
		if err != nil {
			return nil, nil, err
		}
		if in.Mode.Type() == ufs.TypeDir {
			dirs.Set(in.Ino)
		} else {
			files.Set(in.Ino)
		}
		if in.Ctime.Sec >= dumped {
			v.changed.Set(in.Ino)
		}
		usedSinceDump = usedSinceDump || in.Ctime.Sec > dumped
		if in.Flags&(ufs.FlagNoDump|ufs.FlagLog) != 0 {
			v.excluded.Set(in.Ino)
		}
		if s.Volume.Super.KernelWritten(in) {
			v.volatile.Set(in.Ino)
		}
	}
	// The dump of a volume at rest is dated by its last change. That change is in the dump, so it explains no difference.
	if !usedSinceDump {
		clear(v.changed)
	}
	return dirs, files, nil
}

// each reads inodes in the form that an archive has. It calls data for each part of a file's contents, and then end.
func (s *Reference) each(ctx context.Context, which ufs.Bitmap, data func(int64, []byte), end func(*tape.File)) error {
	var f *tape.File
	for chunk, err := range s.Volume.Read(ctx, which) {
		if err != nil {
			return err
		}
		if chunk.First {
			f = &tape.File{Attr: chunk.Inode.Attr, Length: chunk.Inode.Size}
		}
		if chunk.Damage != nil {
			f.Loss = chunk.Damage
		}
		if chunk.Attrs {
			// Damage here cuts the list short in the archive too.
			f.Attributes, _ = tape.Attributes(ufs.ExtAttrs(s.Volume.Super.Order, bytes.Clone(chunk.Data)))
		} else {
			rest := chunk.Data
			for _, span := range chunk.Spans {
				data(span.Offset, rest[:span.Length])
				rest = rest[span.Length:]
			}
		}
		if chunk.Last {
			end(f)
		}
	}
	return nil
}

// excludeBelowNoDump relies on v.dirs having parents before their children.
func (v *volumeInventory) excludeBelowNoDump(inodes int64) {
	for _, d := range v.dirs {
		if !v.excluded.Has(d.file.Ino) {
			continue
		}
		for _, e := range d.entries {
			if int64(e.ino) <= inodes {
				v.excluded.Set(e.ino)
			}
		}
	}
}
