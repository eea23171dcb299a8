//go:build linux || freebsd

package mount

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs"
)

const (
	diskIno = 3
	// blockSize is the unit in which a raw source is cached.
	blockSize = 128 << 10
	// coldAhead is enough sequential read-ahead to keep a disk streaming. More is often wasted, unless the guesses of
	// the cluster read-ahead are accurate.
	coldAhead = 3 << 20
	// warmAhead is enough sequential read-ahead to hide the disk tier's latency.
	warmAhead = 512 << 10
	// A reader counts as sequential once it has read minSequential bytes in order.
	minSequential = 3 * blockSize
)

// Raw shows the bytes of src as the file "disk" in o.Dir, until that is unmounted or ctx ends.
//
// Blocks go to the disk tier under version, which the caller must never have used for other contents. If version is
// empty, they go there only for an image file, under the file's identity.
func Raw(ctx context.Context, src *source.File, name, version string, o Options) error {
	if err := o.checkDir(); err != nil {
		return err
	}
	info, err := src.Stat()
	if err != nil {
		return err
	}
	r := newRaw(info, src.Size())
	r.cached = openRawCache(src, name, version, o)
	defer r.cached.Close()
	ram := o.Cache.RAM()
	r.maxAhead, r.clusters.maxBlocks = ram/8, int(min(regionBlocks, max(minClusterBlocks, ram/16/blockSize)))
	// A block counts as fetched for about as long as one of the tiers holds it.
	r.clusters.regions.limit = ram / 2
	if r.cached.Persistent() {
		r.clusters.regions.limit *= 8
	}
	return serve(ctx, r, name, o)
}

// raw is the view of a source's bytes.
type raw struct {
	cached     *rawCache
	root, disk ufs.Inode
	names      *directory

	sequential sequentialReadAhead
	maxAhead   int64
	clusters   clusterReadAhead
	// warm is set if the disk tier had the last block that called for a cluster.
	warm atomic.Bool
}

// newRaw makes a root directory with one file, which has the source's owner, read permissions and time.
func newRaw(info fs.FileInfo, size int64) *raw {
	r := &raw{names: newDirectory([]entry{{".", ufs.RootIno, ufs.TypeDir}, {"..", ufs.RootIno, ufs.TypeDir}, {"disk", diskIno, ufs.TypeFile}}, nil)}
	owner := info.Sys().(*syscall.Stat_t)
	when := ufs.Time{Sec: info.ModTime().Unix(), Nsec: int32(info.ModTime().Nanosecond())}
	r.root.Attr = ufs.Attr{Ino: ufs.RootIno, Mode: ufs.TypeDir | 0o555, Links: 2, UID: owner.Uid, GID: owner.Gid, Atime: when, Mtime: when, Ctime: when}
	r.disk = r.root
	r.disk.Ino, r.disk.Mode, r.disk.Links = diskIno, ufs.TypeFile|ufs.Mode(info.Mode()&0o444), 1
	r.disk.Size, r.disk.Allocated = size, size+511
	return r
}

func (r *raw) piece(block int64) tier.Piece {
	offset := block * blockSize
	return tier.Piece{
		Key:     tier.Key{Object: uint64(block / regionBlocks), Part: uint64(block % regionBlocks)},
		Version: r.cached.version, Class: tier.Large,
		Extents: []tier.Extent{{Offset: offset, Length: min(blockSize, r.disk.Size-offset)}},
	}
}

func (r *raw) read(ctx context.Context, _ *ufs.Inode, _ ufs.Ino, p []byte, offset int64) error {
	r.readAhead(offset, int64(len(p)))
	for len(p) > 0 {
		data, err := r.cached.Get(ctx, r.piece(offset/blockSize))
		n := min(int64(len(p)), blockSize-offset%blockSize)
		if err != nil && !failedElsewhere(err, offset, n) {
			return err
		}
		copy(p, data[offset%blockSize:])
		p, offset = p[n:], offset+n
	}
	return nil
}

// failedElsewhere reports whether err is only about bad sectors outside the range.
func failedElsewhere(err error, offset, length int64) bool {
	unread, ok := errors.AsType[*tier.UnreadError](err)
	overlaps := func(e tier.Extent) bool { return e.Offset < offset+length && offset < e.Offset+e.Length }
	return ok && !slices.ContainsFunc(unread.Extents, overlaps)
}

// readAhead prefetches the clusters around a read, and the blocks ahead of a sequential reader.
func (r *raw) readAhead(offset, length int64) {
	maxAhead := r.maxAhead
	if r.warm.Load() {
		maxAhead = min(maxAhead, warmAhead)
	} else if !r.clusters.accurate.Load() {
		maxAhead = min(maxAhead, coldAhead)
	}
	from, to, inOrder := r.sequential.noteRead(diskIno, offset, length, maxAhead)
	var blocks []int64
	for block := offset / blockSize; block*blockSize < offset+length; block++ {
		blocks = append(blocks, r.clusters.noteRead(block, inOrder >= minSequential)...)
	}
	if len(blocks) > 0 {
		// A cluster is of no use if the disk tier has the block, since reading it then costs no seek.
		warm := r.cached.OnDisk(r.piece(offset / blockSize))
		if r.warm.Store(warm); warm {
			blocks = nil
		}
	}
	for block := from / blockSize; from < to && block*blockSize < to; block++ {
		blocks = append(blocks, block)
	}
	var pieces []tier.Piece
	for _, block := range blocks {
		if block*blockSize < r.disk.Size {
			pieces = append(pieces, r.piece(block))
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

func (r *raw) usage() (bytes, inodes int64) { return r.disk.Size, 2 }
func (r *raw) changed() bool                { return r.cached.sourceChanged() }
func (r *raw) noteListing(ufs.Ino)          {}
