//go:build linux || freebsd

package mount

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"syscall"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// Tree shows the files of the target's volume in o.Dir, until that is unmounted
// or ctx ends. It shares the cache's records with dump.
func Tree(ctx context.Context, target *locate.Target, o Options) error {
	if err := o.checkDir(); err != nil {
		return err
	}
	t, err := openTree(ctx, target, o)
	if err != nil {
		return err
	}
	defer t.close()
	var readAhead sync.WaitGroup
	defer readAhead.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	readAhead.Go(func() { t.walk.run(ctx) })
	return serve(ctx, t, target.Name, o)
}

// tree is the view of a volume's files.
type tree struct {
	cache                 *tier.Cache
	volume                *volume.Reader
	usedBytes, usedInodes int64
	sequential            sequentialReadAhead
	walk                  *walkReadAhead

	mu          sync.Mutex
	directories agingMap[ufs.Ino, *directory]
}

func openTree(ctx context.Context, target *locate.Target, o Options) (t *tree, err error) {
	t = &tree{cache: o.Cache}
	t.volume, err = volume.OpenReader(ctx, target, volume.Options{
		Cache: o.Cache, Kind: "mount", Refresh: o.Refresh, Full: true, Keep: true, Log: o.Log,
		Visit: func(in *ufs.Inode) bool {
			t.usedBytes += in.Allocated
			t.usedInodes++
			return true
		},
	})
	if err != nil {
		return nil, err
	}
	t.directories.limit = o.Cache.RAM() / 64
	o.Cache.Reserve(2 * t.directories.limit)
	t.walk = newWalkReadAhead(t, o.Cache.Spare()*13/16)
	return t, nil
}

func (t *tree) close() {
	t.cache.Reserve(-2 * t.directories.limit)
	t.volume.Close()
}

func (t *tree) inode(ctx context.Context, ino ufs.Ino) (*ufs.Inode, error) {
	return t.volume.Inode(ctx, ino)
}

func (t *tree) directory(ctx context.Context, ino ufs.Ino) (*directory, error) {
	if dir, ok := t.cachedDirectory(ino); ok {
		return dir, nil
	}
	dir, err := t.readDirectory(ctx, ino)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.directories.put(ino, dir, dir.memory())
	}
	return dir, err
}

func (t *tree) cachedDirectory(ino ufs.Ino) (*directory, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir, old := t.directories.get(ino)
	if old {
		t.directories.put(ino, dir, dir.memory())
	}
	return dir, dir != nil
}

func (t *tree) readDirectory(ctx context.Context, ino ufs.Ino) (*directory, error) {
	in, err := t.volume.Inode(ctx, ino)
	switch {
	case err != nil:
		return nil, err
	case in.Mode.Type() != ufs.TypeDir:
		return nil, errno(syscall.ENOTDIR)
	case in.Size > t.volume.Super.Size:
		return nil, fmt.Errorf("a directory of %d bytes is larger than its volume", in.Size)
	}
	var entries []entry
	var damage error
	data := make([]byte, min(in.Size, volume.ChunkSize))
	for offset := int64(0); offset < in.Size; offset += volume.ChunkSize {
		data = data[:min(in.Size-offset, volume.ChunkSize)]
		if err := t.read(ctx, in, 0, data, offset); err != nil {
			return nil, err
		}
		for e, err := range t.volume.Super.DirFormat().Entries(data) {
			if damage = cmp.Or(damage, err); err == nil && e.Ino != ufs.WhiteoutIno {
				entries = append(entries, entry{name: string(e.Name), ino: e.Ino, kind: ufs.Mode(e.Type) << 12})
			}
		}
	}
	return newDirectory(entries, damage), nil
}

func (t *tree) read(ctx context.Context, in *ufs.Inode, parent ufs.Ino, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	if offset == 0 && in.Mode.Type() == ufs.TypeFile {
		t.walk.noteStart(fileStart{file: in.Ino, dir: parent})
	}
	if in.Size > volume.ChunkSize {
		if from, to, _ := t.sequential.noteRead(in.Ino, offset, int64(len(p)), t.cache.RAM()/8); from < min(to, in.Size) {
			t.volume.Prefetch(ctx, []volume.Range{{Inode: in, From: from, To: to}})
		}
	}
	_, err := t.volume.ReadAt(ctx, in, p, offset)
	return err
}

func (t *tree) attributes(ctx context.Context, in *ufs.Inode) (attrs []ufs.ExtAttr, err error) {
	area, err := t.volume.AttrArea(ctx, in)
	if err != nil {
		return nil, err
	}
	for attr, err := range ufs.ExtAttrs(t.volume.Super.Order, area) {
		if err != nil {
			return attrs, err
		}
		attrs = append(attrs, attr)
	}
	return attrs, nil
}

func (t *tree) runs(ctx context.Context, in *ufs.Inode, from int64) iter.Seq2[ufs.Run, error] {
	return t.volume.Runs(ctx, in, from, in.Size)
}

func (t *tree) usage() (bytes, inodes int64) { return t.usedBytes, t.usedInodes }
func (t *tree) changed() bool                { return t.volume.Changed() }
func (t *tree) noteListing(ino ufs.Ino)      { t.walk.noteListing(ino) }
