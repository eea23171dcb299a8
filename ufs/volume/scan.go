package volume

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
)

const (
	// pageBytes is the unit in which inodes are read. Neighbours merge into
	// large requests.
	pageBytes = 32 << 10
	// dirCost is the memory of a directory in the RAM tier, beside its bytes.
	dirCost = 256
	// maxReasons bounds the damage that is remembered or told in detail.
	maxReasons = 1000
	// A file may be larger than its volume, but past these sizes it is taken for
	// damage: its holes alone would make gigabytes of archive.
	maxHollowSize = 64 << 30 // if it does not end in data, as UFS keeps files
	maxSparseSize = 16 << 40
)

var errBlank = errors.New("its inode is blank, though the volume is clean and marks it as in use; run fsck")

// page is a run of one group's inodes.
type page struct {
	first ufs.Ino
	count int
	// group is nil when the group's header is past use.
	group *ufs.Group
	// early holds the bytes if they came with the header.
	early []byte
	err   error
}

// pageOf returns the page that holds an inode.
func (v *Volume) pageOf(ino ufs.Ino) page {
	perPage, index := pageBytes/v.Super.InodeSize, int(ino)%v.Super.InodesPerGroup
	start := index / perPage * perPage
	return page{first: ino - ufs.Ino(index-start), count: min(perPage, v.Super.InodesPerGroup-start)}
}

func (v *Volume) pageExtent(p page) ufs.Extent {
	return ufs.Extent{Offset: v.Super.InodeOffset(p.first), Length: int64(p.count * v.Super.InodeSize)}
}

// scanAhead is the window of a stream of inodes, which may feed a stream of data.
func (v *Volume) scanAhead() int64 { return v.options.Cache.RAM() / 32 }

func (v *Volume) scan(ctx context.Context) error {
	inodes, ram := v.Super.Inodes(), v.options.Cache.RAM()
	v.InUse, v.Dirs = ufs.NewBitmap(inodes), ufs.NewBitmap(inodes)
	v.Lost, v.Doubtful = ufs.NewBitmap(inodes), ufs.NewBitmap(inodes)
	v.heldDirs.init(v, ram/8)
	v.heldFiles.init(v, ram/4)
	var in ufs.Inode
	for p, r := range tier.Stream(ctx, v.cached, v.scanAhead(), v.pagesInUse(ctx)) {
		if err := errors.Join(p.err, fatal(r.Err)); err != nil {
			return err
		}
		data := r.Data
		if p.early != nil {
			data = p.early
		}
		for i := range p.count {
			ino := p.first + ufs.Ino(i)
			if ino < ufs.RootIno {
				continue
			}
			err := v.parse(ino, data[i*v.Super.InodeSize:], r.Err, &in)
			markedUsed := p.group != nil && p.group.Used(int(ino)%v.Super.InodesPerGroup)
			switch {
			case usable(&in, err):
				v.admit(&in)
			case err != nil:
				v.lose(ino, err, markedUsed)
			case markedUsed && v.Consistent():
				v.lose(ino, errBlank, true)
			}
		}
	}
	v.heldDirs.seal()
	v.heldFiles.seal()
	v.survey.ranks = v.InUse.Ranks()
	return nil
}

// fatal returns the error unless it only says that some sectors are bad.
func fatal(err error) error {
	if err == nil || tier.BadSector(err) {
		return nil
	}
	return err
}

// unreadAt returns the cause of a read error if it concerns this place.
func unreadAt(readErr error, place ufs.Extent) error {
	unread, ok := errors.AsType[*tier.UnreadError](readErr)
	if ok && slices.ContainsFunc(unread.Extents, func(e tier.Extent) bool {
		return e.Offset < place.End() && place.Offset < e.Offset+e.Length
	}) {
		return unread.Err
	}
	return nil
}

// parse is ParseInode for bytes that may lie in a bad sector.
func (v *Volume) parse(ino ufs.Ino, raw []byte, readErr error, in *ufs.Inode) error {
	err := v.Super.ParseInode(ino, raw, in)
	if readErr != nil {
		if unread := unreadAt(readErr, ufs.Extent{Offset: v.Super.InodeOffset(ino), Length: 1}); unread != nil {
			return fmt.Errorf("its inode cannot be read: %w", unread)
		}
	}
	if in.Size > max(v.Super.Size, maxHollowSize) && (in.Size > maxSparseSize || !v.endsInData(in)) {
		return fmt.Errorf("%w: a size of %d bytes", ufs.ErrBadInode, in.Size)
	}
	return err
}

func (v *Volume) endsInData(in *ufs.Inode) bool {
	_, below, _ := v.Super.Direct(in, nil, nil)
	return slices.ContainsFunc(below, func(b ufs.Indirect) bool { return b.Logical+v.Super.Span(b.Level) >= in.Size })
}

// usable reports whether a parsed inode holds a file that can be read.
func usable(in *ufs.Inode, parseErr error) bool {
	return in.Mode != 0 && !errors.Is(parseErr, ufs.ErrBadInode)
}

func (v *Volume) admit(in *ufs.Inode) {
	v.InUse.Set(in.Ino)
	if in.Ctime.Compare(v.NewestChange) > 0 {
		v.NewestChange = in.Ctime
	}
	v.survey.see(in, v.Super.Digest(in.Raw, 0))
	v.tally.expect(v.Super, in)
	wanted := v.options.Visit == nil || v.options.Visit(in)
	if in.Mode.Type() == ufs.TypeDir {
		v.Dirs.Set(in.Ino)
		v.dirBytes += in.Size + dirCost
		if !v.MayBeWritten() { // one removed meanwhile would read as damaged
			v.heldDirs.add(in)
		}
	} else if wanted && !v.Live() { // a live file's blocks may be another's by the time it is read
		v.heldFiles.add(in)
		if v.hasMaps(in) && int64(len(v.firstMapped)*v.Super.BlockSize) < v.options.Cache.RAM()/32 {
			v.firstMapped = append(v.firstMapped, in.Ino)
		}
	}
}

func (v *Volume) lose(ino ufs.Ino, why error, markedUsed bool) {
	if markedUsed {
		v.Lost.Set(ino)
	} else {
		v.Doubtful.Set(ino)
	}
	if len(v.whyLost) < maxReasons {
		v.whyLost[ino] = why
	}
}

// groupHeaders asks for each header with the page that follows it, which in a
// group of few files saves a seek.
func (v *Volume) groupHeaders(yield func(tier.Piece, int) bool) {
	for g := range v.Super.Groups {
		first := v.pageOf(ufs.Ino(g * v.Super.InodesPerGroup))
		if !yield(v.structure(v.Super.GroupExtent(g), v.pageExtent(first)), g) {
			return
		}
	}
}

// pagesInUse reads the groups' headers and yields the pages worth scanning.
func (v *Volume) pagesInUse(ctx context.Context) iter.Seq2[tier.Piece, page] {
	s := v.Super
	// Only soft updates keep the bitmap ahead of the inodes while mounted.
	trustBitmaps := !v.options.Thorough && (s.Clean || s.SoftUpdates)
	return func(yield func(tier.Piece, page) bool) {
		badGroups := 0
		for g, r := range tier.Stream(ctx, v.cached, v.scanAhead(), v.groupHeaders) {
			if err := fatal(r.Err); err != nil {
				yield(tier.Piece{}, page{err: err})
				return
			}
			headerBytes := s.GroupExtent(g).Length
			group, err := s.ParseGroup(g, r.Data[:headerBytes])
			if unread := unreadAt(r.Err, s.GroupExtent(g)); unread != nil {
				group, err = nil, fmt.Errorf("group %d: its header cannot be read: %w", g, unread)
			}
			if err != nil {
				if badGroups++; badGroups > maxReasons {
					yield(tier.Piece{}, page{err: fmt.Errorf("more than %d cylinder groups are damaged; run fsck", maxReasons)})
					return
				}
				v.options.Log(fmt.Sprintf("WARNING: cylinder %v; scanning all its inodes", err))
			}
			limit := s.InodesPerGroup
			if group != nil {
				limit = group.Initialised
			}
			for index := 0; index < limit; index += pageBytes / s.InodeSize {
				p := v.pageOf(ufs.Ino(g*s.InodesPerGroup + index))
				p.count, p.group = min(p.count, limit-index), group
				if index > 0 && err == nil && trustBitmaps && !anyUsed(group, index, p.count) {
					v.skippedInodes = true
					continue
				}
				var piece tier.Piece
				if index == 0 && r.Err == nil {
					p.early = slices.Clone(r.Data[headerBytes:])
				} else {
					piece = v.structure(v.pageExtent(p))
				}
				if !yield(piece, p) {
					return
				}
			}
		}
	}
}

func anyUsed(g *ufs.Group, first, count int) bool {
	for i := first; i < min(first+count, g.UsedBelow); i++ {
		if g.Used(i) {
			return true
		}
	}
	return false
}
