package restore

import (
	"bytes"
	"context"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
)

// Source is a volume to compare a chain with. It should have no disk tier.
type Source struct {
	Name   string
	Volume *volume.Volume
	Live   bool // mounted read-write
}

// volumeImage is a volume as it is now.
type volumeImage struct {
	image
	changed  ufs.Bitmap // since the dump
	excluded ufs.Bitmap // marked nodump, or below a directory that is
	volatile ufs.Bitmap // with contents that change under an unchanged inode, or that dump leaves out
}

func (s *Source) read(ctx context.Context, dumped time.Time, r *report) (*volumeImage, error) {
	inodes := s.Volume.Super.Inodes()
	v := &volumeImage{image: image{tree: newTree()},
		changed: ufs.NewBitmap(inodes), excluded: ufs.NewBitmap(inodes), volatile: ufs.NewBitmap(inodes)}
	dirs, files, err := s.classify(ctx, dumped.Unix(), v)
	if err != nil {
		return nil, err
	}

	var d *directory
	format := s.Volume.Super.DirFormat()
	err = s.each(ctx, dirs, func(f *tape.File, _ int64, data []byte) {
		if d == nil || d.file != f {
			d = &directory{file: f}
			v.byIno[f.Ino] = d
		}
		d.parse(format, data)
	}, func(*tape.File) {})
	if err != nil {
		return nil, err
	}
	own := newReport(func(line string) { r.note("%s: %s", s.Name, line) })
	v.arrange(nil, own)
	v.spreadExclusion(inodes)

	v.files = make([]summary, len(v.links))
	var sum contentSum
	err = s.each(ctx, files, func(_ *tape.File, offset int64, data []byte) { sum.add(offset, data) }, func(f *tape.File) {
		if index, links := v.linksOf(f.Ino); len(links) > 0 {
			v.files[index] = summarise(f, sum)
			if f.Loss != nil {
				own.problem("%s: %v", links[0].place(), f.Loss)
			}
		}
		sum = 0
	})
	r.problems += own.problems // what cannot be read has not been compared
	return v, err
}

// classify sorts the inodes in use, without reading their blocks.
func (s *Source) classify(ctx context.Context, dumped int64, v *volumeImage) (dirs, files ufs.Bitmap, _ error) {
	inodes := s.Volume.Super.Inodes()
	dirs, files = ufs.NewBitmap(inodes), ufs.NewBitmap(inodes)
	livedOn := s.Live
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
		livedOn = livedOn || in.Ctime.Sec > dumped
		if in.Flags&(ufs.FlagNoDump|ufs.FlagLog) != 0 {
			v.excluded.Set(in.Ino)
		}
		if s.Volume.Super.Volatile(in) {
			v.volatile.Set(in.Ino)
		}
	}
	// The dump of a volume at rest has the date of its last change, which excuses nothing.
	if !livedOn {
		clear(v.changed)
	}
	return dirs, files, nil
}

// each reads inodes as an archive would give them. data is called at least once for each.
func (s *Source) each(ctx context.Context, which ufs.Bitmap, data func(*tape.File, int64, []byte), end func(*tape.File)) error {
	var f *tape.File
	for chunk, err := range s.Volume.Read(ctx, which) {
		if err != nil {
			return err
		}
		if chunk.First {
			f = &tape.File{Attr: chunk.Inode.Attr, Length: chunk.Inode.Size}
			data(f, 0, nil)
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
				data(f, span.Offset, rest[:span.Length])
				rest = rest[span.Length:]
			}
		}
		if chunk.Last {
			end(f)
		}
	}
	return nil
}

func (v *volumeImage) spreadExclusion(inodes int64) {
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
