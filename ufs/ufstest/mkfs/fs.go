// Package mkfs writes UFS images and changes them as a kernel would, under a clock that the caller sets.
//
//	fs := mkfs.New(t, mkfs.Options{CheckHashes: true})
//	fs.Mkdir("etc").WriteFile("motd", []byte("hello\n"))
//	fs.Sync() // The image at fs.Path is now night 0.
//	fs.Advance(24 * time.Hour)
//	fs.At("etc/motd").Append([]byte("again\n"))
//	fs.Sync() // Now it is night 1.
//
// A Node is a file or directory, and the FS is its own root Node. Paths are relative to the Node whose method
// is called, so a deep or huge tree is built without looking anything up twice. The lowest free inode and
// fragments of a group are taken first, so freed space is soon reused. The same calls always give the same bytes.
//
// Methods return no errors. A failure, such as a missing path or a full volume, ends the test
// that called New; after Create or Open it is a panic, which Try turns into an error.
// Nothing is safe for concurrent use.
package mkfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// FS is an open image. Its exported fields, other than Path and Super, may be set at any time.
type FS struct {
	Node
	Path  string
	Super *ufs.Superblock // Super is the superblock as it was when the image was opened.

	Now  time.Time     // Now is the volume's clock.
	Tick time.Duration // Each change advances the clock by Tick, which may be 0.

	// Group is the cylinder group for new inodes. At -1, a file goes in its directory's group,
	// and directories go in each group in turn.
	Group int

	// Sync stores these in the superblock. A zero LastWrite means Now.
	Unclean, NeedsFsck   bool
	LastWrite, LastMount time.Time

	options  Options
	t        testing.TB
	pages    pages
	super    fields
	groups   []*group
	dirs     map[ufs.Ino]*dirIndex
	indexed  int // This counts the entries added to dirs since dropIndexes last ran.
	dirGroup int
}

// New makes an empty volume in the test's temporary directory.
func New(t testing.TB, o Options) *FS {
	t.Helper()
	fs, err := Create(filepath.Join(t.TempDir(), "volume.img"), o)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = fs.pages.file.Close() })
	fs.t = t
	return fs
}

// Create makes an empty volume in a sparse file at path.
func Create(path string, o Options) (*FS, error) {
	o = o.withDefaults()
	if err := format(path, o); err != nil {
		return nil, fmt.Errorf("making %s: %w", path, err)
	}
	fs, err := Open(path, o)
	if err != nil {
		return nil, err
	}
	if err := Try(func() { fs.makeRoot(); fs.Sync() }); err != nil {
		return nil, errors.Join(err, fs.pages.file.Close())
	}
	return fs, nil
}

// Open opens an image that Create made, or a copy of one. It uses only the options Time, WholeSeconds and
// Generations. A zero Time starts the clock a second after the volume was last written.
func Open(path string, o Options) (*FS, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	fs := &FS{Path: path, Tick: time.Millisecond + 1, Group: -1, options: o, dirs: map[ufs.Ino]*dirIndex{}}
	fs.Node = Node{fs, ufs.RootIno}
	fs.pages = pages{file: file, held: map[int64]*page{}, must: fs.must}
	if err := Try(fs.load); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return fs, nil
}

func (fs *FS) load() {
	size, err := fs.pages.file.Seek(0, io.SeekEnd)
	fs.must(err)
	fs.Super, err = ufs.ReadSuperblock(fs.pages.file, size)
	fs.must(err)
	fs.super = fs.fields(fs.pages.read(fs.Super.Offset, int64(len(fs.Super.Raw))))
	fs.Now = cmp.Or(fs.options.Time, fs.Super.LastWrite.Add(time.Second))
	fs.Unclean, fs.NeedsFsck, fs.LastMount = !fs.Super.Clean, fs.Super.NeedsCheck, fs.Super.LastMount
	for g := range fs.Super.Groups {
		fs.groups = append(fs.groups, fs.loadGroup(g))
	}
}

// Advance moves the clock.
func (fs *FS) Advance(d time.Duration) { fs.Now = fs.Now.Add(d) }

// stamp advances the clock by one tick, and returns the timestamp for a change.
func (fs *FS) stamp() ufs.Time {
	fs.Advance(fs.Tick)
	if fs.options.WholeSeconds {
		return ufs.Time{Sec: fs.Now.Unix()}
	}
	return timeOf(fs.Now)
}

func timeOf(t time.Time) ufs.Time { return ufs.Time{Sec: t.Unix(), Nsec: int32(t.Nanosecond())} }

// Patch writes raw bytes straight to the image, to simulate damage. Sync rewrites the group headers
// and the superblock, so call Patch after Sync.
func (fs *FS) Patch(offset int64, data []byte) {
	fs.pages.write(offset, data)
	fs.pages.flush()
}

// Sync writes out every change, and the superblock. Until then the image is not consistent.
func (fs *FS) Sync() {
	var totals [4]int64
	summaries := fs.fields(make([]byte, 16*len(fs.groups)))
	for g, group := range fs.groups {
		if group.dirty {
			fs.storeGroup(g)
		}
		copy(summaries.raw[16*g:], group.raw[cgSummary:cgSummary+16])
		for i := range totals {
			totals[i] += group.get32(cgSummary + 4*i)
		}
	}
	fs.pages.write(fs.super.get64(fsSummaryAt)*int64(fs.Super.FragSize), summaries.raw)
	fs.storeSuperblock(totals)
	fs.pages.flush()
}

// Close syncs and closes the image.
func (fs *FS) Close() error { return errors.Join(Try(fs.Sync), fs.pages.file.Close()) }

type failure struct{ error }

// Try runs changes, and returns the failure that ended them, if any. After a failure the image is unusable.
func Try(changes func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	changes()
	return nil
}

func (fs *FS) must(err error) {
	if err == nil {
		return
	}
	err = fmt.Errorf("changing %s: %w", fs.Path, err)
	if fs.t != nil {
		fs.t.Fatal(err)
	}
	panic(failure{err})
}

func (fs *FS) failf(format string, args ...any) { fs.must(fmt.Errorf(format, args...)) }
