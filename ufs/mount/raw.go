//go:build linux || freebsd

package mount

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"syscall"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs"
)

const (
	diskIno = 3
	// rawWindow keeps a disk streaming. More overshoots, unless guessing pays.
	rawWindow = 3 << 20
	// warmWindow is enough to hide the disk tier's delay.
	warmWindow = 512 << 10
	// streamFrom is the length from which a sequence counts as a stream.
	streamFrom = 3 * block
)

// Raw shows the bytes of src as the file "disk" in o.Dir, until that is
// unmounted or ctx ends.
//
// Blocks go to the disk tier under version, which the caller vouches for. If it
// is empty they go there only for an image file, under the file's identity.
func Raw(ctx context.Context, src *source.File, name, version string, o Options) error {
	if err := o.checkDir(); err != nil {
		return err
	}
	r := &raw{
		source:    src,
		maxWindow: o.Cache.RAM() / 8,
		clusters:  clusters{most: int(min(regionBlocks, max(leastCluster, o.Cache.RAM()/16/block)))},
		names:     newDirectory([]entry{{".", ufs.RootIno, ufs.TypeDir}, {"..", ufs.RootIno, ufs.TypeDir}, {"disk", diskIno, ufs.TypeFile}}, nil),
	}
	if err := r.describe(); err != nil {
		return err
	}
	r.cached = openRawCache(src, name, version, o)
	defer r.cached.Close()
	// A block counts as fetched for about as long as one of the tiers holds it.
	r.clusters.regions.limit = o.Cache.RAM() / 2
	if r.cached.onDisk {
		r.clusters.regions.limit *= 8
	}
	return serve(ctx, r, name, o)
}

// raw is the view of a source's bytes.
type raw struct {
	source *source.File
	cached *rawCache

	root, disk ufs.Inode
	names      *directory

	sequences sequences
	maxWindow int64
	clusters  clusters
	// warm says that the disk tier had the last block that prompted a guess.
	warm atomic.Bool
}

// describe gives the file the source's owner, read permissions and time.
func (r *raw) describe() error {
	info, err := r.source.Stat()
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	when := ufs.Time{Sec: info.ModTime().Unix(), Nsec: int32(info.ModTime().Nanosecond())}
	r.root.Attr = ufs.Attr{Ino: ufs.RootIno, Mode: ufs.TypeDir | 0o555, Links: 2, UID: owner.Uid, GID: owner.Gid, Atime: when, Mtime: when, Ctime: when}
	r.disk = r.root
	r.disk.Ino, r.disk.Mode, r.disk.Links = diskIno, ufs.TypeFile|ufs.Mode(info.Mode()&0o444), 1
	r.disk.Size, r.disk.Allocated = r.source.Size(), r.source.Size()+511
	return nil
}

func (r *raw) piece(number int64) tier.Piece {
	offset := number * block
	return tier.Piece{
		Key:     tier.Key{Object: uint64(number / regionBlocks), Part: uint64(number % regionBlocks)},
		Version: r.cached.version, Class: tier.Large,
		Extents: []tier.Extent{{Offset: offset, Length: min(block, r.disk.Size-offset)}},
	}
}

func (r *raw) read(ctx context.Context, _ *ufs.Inode, _ ufs.Ino, p []byte, offset int64) error {
	r.prefetch(offset, int64(len(p)))
	for len(p) > 0 {
		data, err := r.cached.Get(ctx, r.piece(offset/block))
		n := min(int64(len(p)), block-offset%block)
		if err != nil && !spares(err, offset, n) {
			return err
		}
		copy(p, data[offset%block:])
		p, offset = p[n:], offset+n
	}
	return nil
}

// spares reports whether err is only about bad sectors outside the range.
func spares(err error, offset, length int64) bool {
	unread, ok := errors.AsType[*tier.UnreadError](err)
	if !ok {
		return false
	}
	for _, e := range unread.Extents {
		if e.Offset < offset+length && offset < e.Offset+e.Length {
			return false
		}
	}
	return true
}

func (r *raw) prefetch(offset, length int64) {
	var pieces []tier.Piece
	add := func(number int64) {
		if number*block < r.disk.Size {
			pieces = append(pieces, r.piece(number))
		}
	}
	window := r.maxWindow
	if r.warm.Load() {
		window = min(window, warmWindow)
	} else if !r.clusters.paying() {
		window = min(window, rawWindow)
	}
	from, to, before := r.sequences.note(diskIno, offset, length, window)
	for number := offset / block; number*block < offset+length; number++ {
		for _, near := range r.clusters.note(number, before >= streamFrom) {
			add(near)
		}
	}
	if len(pieces) > 0 {
		warm := r.cached.OnDisk(r.piece(offset / block))
		if r.warm.Store(warm); warm {
			pieces = pieces[:0]
		}
	}
	if from < to {
		for number := from / block; number*block < to; number++ {
			add(number)
		}
	}
	if len(pieces) > 0 {
		r.cached.Prefetch(pieces)
	}
}

func (r *raw) inode(_ context.Context, ino ufs.Ino) (*ufs.Inode, error) {
	if ino == diskIno {
		return &r.disk, nil
	}
	return &r.root, nil
}

func (r *raw) directory(context.Context, ufs.Ino) (*directory, error)        { return r.names, nil }
func (r *raw) attributes(context.Context, *ufs.Inode) ([]ufs.ExtAttr, error) { return nil, nil }

func (r *raw) runs(_ context.Context, in *ufs.Inode, _ int64) iter.Seq2[ufs.Run, error] {
	return func(yield func(ufs.Run, error) bool) { yield(ufs.Run{Extent: ufs.Extent{Length: in.Size}}, nil) }
}

func (r *raw) usage() usage              { return usage{bytes: r.disk.Size, inodes: 2} }
func (r *raw) changed() bool             { return r.cached.sourceChanged() }
func (r *raw) listed(ufs.Ino)            {}
func (r *raw) readAhead(context.Context) {}
