package volume

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/fresh"
)

const (
	// dirCost is the memory that a directory takes in the RAM tier, beside its bytes.
	dirCost = 256
	// maxReasons limits how much damage is remembered or reported in detail.
	maxReasons = 1000
)

var errBlank = errors.New("its inode is blank, though the volume is clean and marks it as in use; run fsck")

// Scan is what the scan of a volume's inodes found.
type Scan struct {
	// InUse has the inodes that hold a file, and Dirs has those that hold a directory.
	InUse, Dirs ufs.Bitmap
	// Lost has the inodes that are marked as used, but are unreadable, impossible or blank. Doubtful
	// has unreadable or impossible inodes that are not so marked. They are lost if a directory names them.
	Lost, Doubtful ufs.Bitmap
	// NewestChange is the latest ctime.
	NewestChange ufs.Time
	// SkippedInodes says that a Thorough scan would have read more.
	SkippedInodes bool

	whyLost map[ufs.Ino]error
	links   fresh.LinkCounts
	// digests has the low half of each inode's digest, by the inode's rank in InUse.
	digests ufs.Column[uint32]
	ranks   ufs.Ranks
	// firstIndirect has the first of the wanted files that have indirect blocks.
	firstIndirect []ufs.Ino
	// dirBytes is the memory that all directories would take in the RAM tier.
	dirBytes int64
}

// WhyLost says what is wrong with an inode that holds no usable file.
func (s *Scan) WhyLost(ino ufs.Ino) error {
	if err := s.whyLost[ino]; err != nil {
		return err
	}
	if s.Lost.Has(ino) || s.Doubtful.Has(ino) {
		return errors.New("its inode is damaged")
	}
	return errors.New("its inode is free or of the wrong type; run fsck")
}

// scanner fills in a volume's Scan, and the inodes that it holds in memory.
type scanner struct {
	*Volume
	summariser *fresh.Summariser
}

// scannedPage is a page of inodes on its way through the scan.
type scannedPage struct {
	page
	// group is nil if the group's header is too damaged to use.
	group *ufs.Group
	// data holds the inodes if they were read together with the header.
	data []byte
	err  error
}

func scan(ctx context.Context, v *Volume, last *fresh.State) (fresh.Summary, error) {
	s := scanner{v, fresh.NewSummariser(last)}
	set := func() ufs.Bitmap { return ufs.NewBitmap(v.Super.Inodes()) }
	v.Scan = Scan{InUse: set(), Dirs: set(), Lost: set(), Doubtful: set(), whyLost: map[ufs.Ino]error{}}
	cache := v.options.Cache
	v.table.dirs = heldInodes{cache: cache, inodeSize: v.Super.InodeSize, limit: cache.RAM() / 8, has: set()}
	v.table.files = heldInodes{cache: cache, inodeSize: v.Super.InodeSize, limit: cache.RAM() / 4, has: set()}
	var in ufs.Inode
	for p, r := range tier.Stream(ctx, v.cached, v.table.window, s.pagesInUse(ctx)) {
		if err := errors.Join(p.err, fatal(r.Err)); err != nil {
			return fresh.Summary{}, err
		}
		if p.data == nil {
			p.data = r.Data
		}
		for i := range p.count {
			ino := p.first + ufs.Ino(i)
			if ino < ufs.RootIno {
				continue
			}
			err := v.table.parse(ino, p.data[i*v.Super.InodeSize:], r.Err, &in)
			markedUsed := p.group != nil && p.group.Used(int(ino)%v.Super.InodesPerGroup)
			switch {
			case usable(&in, err):
				s.add(&in)
			case err != nil:
				s.addLost(ino, err, markedUsed)
			case markedUsed && v.Source.Consistent():
				s.addLost(ino, errBlank, true)
			}
		}
	}
	summary := s.summariser.Summary()
	v.table.dirs.ranks, v.table.files.ranks = v.table.dirs.has.Ranks(), v.table.files.has.Ranks()
	v.ranks, v.NewestChange = v.InUse.Ranks(), summary.NewestChange
	return summary, nil
}

func (s scanner) add(in *ufs.Inode) {
	digest := s.Super.Digest(in.Raw, 0)
	s.InUse.Set(in.Ino)
	s.digests.Append(uint32(digest))
	s.summariser.Add(in, digest)
	s.links.Add(s.Super, in)
	wanted := s.options.Visit == nil || s.options.Visit(in)
	// On a volume in use, inodes are not held, but read again just before their files. A directory
	// that was removed meanwhile would read as damaged, and a file's blocks may be another's by then.
	if in.Mode.Type() == ufs.TypeDir {
		s.Dirs.Set(in.Ino)
		s.dirBytes += in.Size + dirCost
		if !s.Source.MayBeWritten() {
			s.table.dirs.add(in)
		}
	} else if wanted && !s.Source.Live() {
		s.table.files.add(in)
		if hasIndirect(s.Super, in) && int64(len(s.firstIndirect)*s.Super.BlockSize) < s.options.Cache.RAM()/32 {
			s.firstIndirect = append(s.firstIndirect, in.Ino)
		}
	}
}

func (s scanner) addLost(ino ufs.Ino, why error, markedUsed bool) {
	if markedUsed {
		s.Lost.Set(ino)
	} else {
		s.Doubtful.Set(ino)
	}
	if len(s.whyLost) < maxReasons {
		s.whyLost[ino] = why
	}
}

// groupHeaders asks for each group's header together with its first page of
// inodes, which saves a seek in a group that has few files.
func (s scanner) groupHeaders(yield func(tier.Piece, int) bool) {
	for g := range s.Super.Groups {
		first := s.table.pageOf(ufs.Ino(g * s.Super.InodesPerGroup))
		if !yield(s.table.piece(s.Super.GroupExtent(g), s.table.extent(first)), g) {
			return
		}
	}
}

// pagesInUse reads the groups' headers, and yields the pages that are worth scanning.
func (s scanner) pagesInUse(ctx context.Context) iter.Seq2[tier.Piece, scannedPage] {
	super := s.Super
	// On a mounted volume, only soft updates write the bitmap before the inodes.
	trustBitmaps := !s.options.Thorough && (super.Clean || super.SoftUpdates)
	return func(yield func(tier.Piece, scannedPage) bool) {
		badGroups := 0
		for g, r := range tier.Stream(ctx, s.cached, s.table.window, s.groupHeaders) {
			if err := fatal(r.Err); err != nil {
				yield(tier.Piece{}, scannedPage{err: err})
				return
			}
			headerBytes := super.GroupExtent(g).Length
			group, err := super.ParseGroup(g, r.Data[:headerBytes])
			if unread := unreadAt(r.Err, super.GroupExtent(g)); unread != nil {
				group, err = nil, fmt.Errorf("group %d: its header cannot be read: %w", g, unread)
			}
			if err != nil {
				if badGroups++; badGroups > maxReasons {
					yield(tier.Piece{}, scannedPage{err: fmt.Errorf("more than %d cylinder groups are damaged; run fsck", maxReasons)})
					return
				}
				s.options.Log(fmt.Sprintf("WARNING: cylinder %v; scanning all its inodes", err))
			}
			limit := super.InodesPerGroup
			if group != nil {
				limit = group.Initialised
			}
			for index := 0; index < limit; index += pageBytes / super.InodeSize {
				p := scannedPage{page: s.table.pageOf(ufs.Ino(g*super.InodesPerGroup + index)), group: group}
				p.count = min(p.count, limit-index)
				if index > 0 && err == nil && trustBitmaps && !anyUsed(group, index, p.count) {
					s.SkippedInodes = true
					continue
				}
				var piece tier.Piece
				if index == 0 && r.Err == nil {
					p.data = slices.Clone(r.Data[headerBytes:])
				} else {
					piece = s.table.piece(s.table.extent(p.page))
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
