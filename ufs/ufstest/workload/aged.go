package workload

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

// AgedVolume is a volume of home directories that has been in use for years, and goes on being used.
type AgedVolume struct {
	fs          *mkfs.FS
	content     *content
	scale       float64
	night       int
	names       int // This counts the names that newName has generated.
	dirs, files []named
	large, logs []mkfs.Node
}

type named struct {
	mkfs.Node
	dir  mkfs.Node
	name string
}

// Aged makes a UFS2 volume of 768 MiB, 72% full, with about 12,000 files in 1,200 directories. Sizes are
// log-normal around 12 kB, with four files of 14 to 30 MB. To fragment the volume, six interleaved writers and some
// growing logs fill it to 92%, and a third of the files are deleted, five times over. The image is synced on return.
func Aged(path string, scale float64) (*AgedVolume, error) {
	fs, err := mkfs.Create(path, mkfs.Options{
		Size: int64(scaled(768, scale)) * mib, Groups: max(scaled(12, scale), 4), Label: "aged",
		CheckHashes: true, SoftUpdates: true, Generations: true, Time: finished.AddDate(-3, 0, 0),
	})
	if err != nil {
		return nil, err
	}
	v := &AgedVolume{fs: fs, content: newContent(3), scale: scale}
	if err := mkfs.Try(v.age); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

// Close closes the image, and leaves it where it is.
func (v *AgedVolume) Close() error { return v.fs.Close() }

func (v *AgedVolume) repeat(n int, do func()) {
	for range scaled(n, v.scale) {
		do()
	}
}

func (v *AgedVolume) age() {
	v.repeat(1200, v.addDir)
	logDir := v.fs.Mkdir("log")
	v.repeat(120, func() { v.logs = append(v.logs, logDir.WriteFile(v.newName("log"), nil)) })
	for range 5 {
		v.fill(0.92)
		for range len(v.files) / 3 {
			v.removeFile()
		}
		v.fs.Advance(180 * 24 * time.Hour)
	}
	for i := range scaled(4, max(v.scale, 1)) {
		file := pick(v.content.Rand, v.dirs).WriteFile(v.newName("large"), nil)
		v.large = append(v.large, file.Append(v.content.next(scaled(14_000_000+i%4*5_000_000, min(v.scale, 1)))))
	}
	for v.fullness() > 0.66 {
		v.repeat(100, v.removeFile)
	}
	v.fill(0.72)
	v.repeat(40, func() { v.anyDir().Symlink("../"+v.anyFile().name, v.newName("symlink")) })
	v.repeat(19, func() {
		f := v.anyFile()
		f.dir.Link(f.name, v.newName("link"))
	})
	v.fs.Now = finished
	v.fs.Sync()
}

// Night makes one more day's changes, and syncs the image. At scale 1 they are 53 new files, 2 new directories,
// 45 appends to logs, 32 overwrites, 35 deletes, 20 renames and 300 reads. Every third night a small part of
// a large file is overwritten, and on the following night a directory is renamed.
func (v *AgedVolume) Night() error {
	return mkfs.Try(func() {
		v.night++
		end := finished.AddDate(0, 0, v.night)
		v.fs.Now = end.Add(-14 * time.Hour)
		v.fs.LastMount = v.fs.Now
		v.repeat(2, v.addDir)
		v.writeFiles(scaled(53, v.scale))
		v.repeat(45, v.appendToLog)
		v.repeat(32, func() { v.overwrite(v.anyFile().Node) })
		v.repeat(35, v.removeFile)
		v.repeat(20, func() { v.rename(v.anyFile()) })
		v.repeat(300, func() { v.anyFile().Access() })
		switch v.night % 3 {
		case 2:
			v.overwrite(pick(v.content.Rand, v.large))
		case 0:
			v.rename(v.anyDir())
		}
		v.fs.Now = end
		v.fs.Sync()
	})
}

func (v *AgedVolume) fullness() float64 { return 1 - float64(v.fs.Free())/float64(v.fs.Super.Size) }
func (v *AgedVolume) anyDir() *named    { return &v.dirs[v.content.IntN(len(v.dirs))] }
func (v *AgedVolume) anyFile() *named   { return &v.files[v.content.IntN(len(v.files))] }

func (v *AgedVolume) newName(kind string) string {
	v.names++
	return fmt.Sprintf("%s-%d", kind, v.names)
}

func (v *AgedVolume) addDir() {
	parent, name := v.fs.Node, v.newName("dir")
	if len(v.dirs) >= 8 {
		parent = v.anyDir().Node
	}
	v.dirs = append(v.dirs, named{parent.Mkdir(name), parent, name})
}

func (v *AgedVolume) fill(fullness float64) {
	for v.fullness() < fullness {
		v.writeFiles(max(scaled(60, v.scale), 6))
		v.repeat(4, v.appendToLog)
	}
}

// writeFiles makes n files, six at a time and a block of each in turn, so that they compete for space.
func (v *AgedVolume) writeFiles(n int) {
	type writer struct {
		file mkfs.Node
		left int
	}
	var writers [6]writer
	var dir mkfs.Node
	for busy, made := true, 0; busy; {
		busy = false
		for i := range writers {
			w := &writers[i]
			if w.left == 0 && made < n {
				if made%len(writers) == 0 {
					dir = v.anyDir().Node
				}
				made++
				name := v.newName("file")
				size := min(12000*math.Exp(1.5*v.content.NormFloat64()), float64(v.fs.Super.Size/256), 3*mib)
				*w = writer{dir.WriteFile(name, nil), int(size) + 1}
				v.files = append(v.files, named{w.file, dir, name})
			}
			if part := min(w.left, v.fs.Super.BlockSize); part > 0 {
				w.file.Append(v.content.next(part))
				w.left, busy = w.left-part, true
			}
		}
	}
}

func (v *AgedVolume) appendToLog() {
	pick(v.content.Rand, v.logs).Append(v.content.next(1 + v.content.IntN(12000)))
}

func (v *AgedVolume) overwrite(file mkfs.Node) {
	size := file.Stat().Size
	at := v.content.Int64N(size)
	file.WriteAt(v.content.next(int(min(size-at, 16<<10))), at)
}

func (v *AgedVolume) removeFile() {
	f, last := v.anyFile(), len(v.files)-1
	f.dir.Remove(f.name)
	*f, v.files = v.files[last], v.files[:last]
}

func (v *AgedVolume) rename(n *named) {
	name := v.newName("renamed")
	n.dir.Rename(n.name, name)
	n.name = name
}
