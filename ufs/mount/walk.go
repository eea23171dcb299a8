//go:build linux || freebsd

package mount

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume"
)

const (
	// directoriesPerBand is roughly how many directories are read in one sweep.
	directoriesPerBand = 2048
	// sweepAfterMisses is how many directories of a band are read one by one before all are read in one sweep.
	sweepAfterMisses = 24
	// replanAfterMisses is how many unplanned files in a row start a new plan.
	replanAfterMisses = 3
	// maxPlannedBytes is how much of one file is planned. Sequential read-ahead brings the rest.
	maxPlannedBytes = 2 << 20
	// minCost is the least that a file or directory counts for, which bounds the number of them in a batch.
	minCost = 8 << 10
	// The read-ahead is minWalkAhead bytes plus aheadPerCredit times the credit.
	minWalkAhead, aheadPerCredit = 4 << 20, 128
)

// walkReadAhead reads ahead of a program that walks the tree.
//
// For a program that reads files, such as tar, it plans the files that come next, depth first, and prefetches them in
// large batches, which the cache reads in disk order. Programs differ in when they descend. The plan puts a
// directory's files before its subdirectories, so that a wrong guess reads a file early rather than late.
//
// Both the plan and a program such as find learn of a directory only from its parent, at the cost of a seek each. So
// the inode numbers are divided into bands, and the directories of a band that is in demand are read in one sweep.
type walkReadAhead struct {
	tree                 *tree
	maxAhead, bandInodes int64
	starts               chan fileStart
	bandMisses           []atomic.Int64
	// dueBands has room for every band, and each is sent only once.
	dueBands chan int64

	mu     sync.Mutex
	listed ufs.Bitmap

	// Only the goroutine that calls follow and refill uses the remaining fields.
	plan plan
	// credit grows with the planned files that the program reads, and falls with those that it skips.
	credit int64
	// misses counts the unplanned files that the program has read in a row.
	misses   int
	lastMiss fileStart
	// sortVotes is positive if the program seems to sort names, rather than keep their order on disk.
	sortVotes int
}

// fileStart reports a read at offset 0 of a file, and the directory in which the file was found.
type fileStart struct{ file, dir ufs.Ino }

// plan holds the files that a program is expected to read. A position in it is the cost in bytes of all that is
// planned up to there. The program is at reached, and planning is at end.
type plan struct {
	files        map[ufs.Ino]plannedFile
	reached, end int64
	// pending is a stack of the files and directories that are still to be planned below the directory top.
	pending []ufs.Ino
	top     ufs.Ino
	// entered keeps a cycle in a damaged tree from being planned for ever.
	entered map[ufs.Ino]bool
}

// plannedFile is a range to prefetch, which lies between two positions of the plan.
type plannedFile struct {
	volume.Range
	start, end int64
}

func newWalkReadAhead(t *tree, maxAhead int64) *walkReadAhead {
	inodes, bands := t.volume.Super.Inodes(), t.volume.Dirs.Count()/directoriesPerBand+1
	return &walkReadAhead{
		tree: t, maxAhead: maxAhead, bandInodes: inodes/bands + 1, listed: ufs.NewBitmap(inodes),
		starts: make(chan fileStart, 4096), bandMisses: make([]atomic.Int64, bands), dueBands: make(chan int64, bands),
	}
}

// noteStart never waits, since a lost hint costs only time.
func (w *walkReadAhead) noteStart(s fileStart) {
	select {
	case w.starts <- s:
	default:
	}
}

func (w *walkReadAhead) noteListing(dir ufs.Ino) {
	w.countBandMiss(dir)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listed.Set(dir)
}

func (w *walkReadAhead) wasListed(dir ufs.Ino) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.listed.Has(dir)
}

// countBandMiss is called before the program or the plan reads a directory. A band becomes due only once, so that a
// tree whose directories do not fit in memory is not swept again and again.
func (w *walkReadAhead) countBandMiss(dir ufs.Ino) {
	band := int64(dir) / w.bandInodes
	if _, ok := w.tree.cachedDirectory(dir); !ok && w.bandMisses[band].Add(1) == sweepAfterMisses {
		w.dueBands <- band
	}
}

// run acts on the hints until ctx ends.
func (w *walkReadAhead) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case band := <-w.dueBands:
			w.sweep(ctx, band)
		case s := <-w.starts:
			// Waiting hints come first, so that files which have been read already are not planned.
			if w.follow(ctx, s); len(w.starts) == 0 {
				w.refill(ctx)
			}
		}
	}
}

// sweep reads as many of a band's directories as the tree will keep, and no file data.
func (w *walkReadAhead) sweep(ctx context.Context, band int64) {
	v, room := w.tree.volume, w.tree.directories.limit
	var ranges []volume.Range
	for n := band * w.bandInodes; n < min((band+1)*w.bandInodes, v.Super.Inodes()) && room > 0 && ctx.Err() == nil; n++ {
		if !v.Dirs.Has(ufs.Ino(n)) {
			continue
		}
		if in, err := v.Inode(ctx, ufs.Ino(n)); err == nil && in.Size <= volume.ChunkSize {
			ranges = append(ranges, volume.Range{Inode: in, To: in.Size})
			room -= 2 * in.Size
		}
	}
	v.Prefetch(ctx, ranges)
	// File data would soon evict the directories from the RAM tier, but the tree keeps those that it has parsed.
	for _, r := range ranges {
		if ctx.Err() == nil {
			_, _ = w.tree.directory(ctx, r.Inode.Ino)
		}
	}
}

// follow moves the program's position in the plan, or starts a new plan if the program has left this one.
func (w *walkReadAhead) follow(ctx context.Context, s fileStart) {
	if s.dir == 0 {
		return // A file with several names does not show where the program is.
	}
	if f, ok := w.plan.files[s.file]; ok {
		delete(w.plan.files, s.file)
		skipped := max(0, f.start-w.plan.reached)
		w.credit = min(max(0, w.credit+f.end-f.start-skipped/8), w.maxAhead)
		w.plan.reached, w.misses = max(w.plan.reached, f.end), 0
		return
	}
	if !w.wasListed(s.dir) {
		return
	}
	dir, err := w.tree.directory(ctx, s.dir)
	if err != nil {
		return
	}
	if last := w.lastMiss; last.dir == s.dir {
		vote := orderVote(dir.sorted, last.file, s.file) - orderVote(dir.entries, last.file, s.file)
		w.sortVotes = max(-2, min(2, w.sortVotes+vote))
	}
	w.lastMiss = s
	if w.misses++; w.misses >= replanAfterMisses {
		w.misses, w.credit = 0, w.credit/2
		w.plan = plan{files: map[ufs.Ino]plannedFile{}, top: s.dir, entered: map[ufs.Ino]bool{s.dir: true}}
		w.push(dir, s.file)
	}
}

func indexOf(entries []entry, ino ufs.Ino) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.ino == ino && !e.isDot() })
}

// orderVote returns 1 if b comes soon after a in entries, and otherwise 0.
func orderVote(entries []entry, a, b ufs.Ino) int {
	if distance := indexOf(entries, b) - indexOf(entries, a); distance > 0 && distance <= 2 {
		return 1
	}
	return 0
}

// refill prefetches and returns the next batch, once the program has read most of the last. Each batch costs a sweep
// of the disk, so batches are few and large.
func (w *walkReadAhead) refill(ctx context.Context) (batch []volume.Range) {
	p, ahead := &w.plan, minWalkAhead+aheadPerCredit*w.credit
	if ahead > w.maxAhead/8 {
		ahead = w.maxAhead // From this size on, a sweep takes about as long however much it reads.
	}
	oldEnd := p.end
	if oldEnd-p.reached > ahead/8 {
		return nil
	}
	if batch = w.extend(ctx, oldEnd+ahead*7/8); len(batch) == 0 {
		return nil
	}
	// The program may yet return to a directory's files, so skipped files stay in the plan while there is room.
	crowded := int64(len(p.files)-len(batch)) > 4*w.maxAhead/minCost
	var unread []volume.Range
	for ino, f := range p.files {
		if p.reached < f.end && f.end <= oldEnd {
			unread = append(unread, f.Range)
		} else if crowded && f.end <= p.reached {
			delete(p.files, ino)
		}
	}
	// Prefetching the unread files again marks them as recently used, so that the new batch does not evict them.
	w.tree.volume.Prefetch(ctx, unread)
	w.tree.volume.Prefetch(ctx, batch)
	return batch
}

// extend plans up to a position, or to the end of the tree, and returns the ranges that it added.
func (w *walkReadAhead) extend(ctx context.Context, to int64) (added []volume.Range) {
	p := &w.plan
	for p.end < to && ctx.Err() == nil && (len(p.pending) > 0 || w.climb(ctx)) {
		ino := p.pending[len(p.pending)-1]
		p.pending = p.pending[:len(p.pending)-1]
		if w.tree.volume.Dirs.Has(ino) {
			w.enter(ctx, ino, 0)
		} else if in, err := w.tree.inode(ctx, ino); err == nil && in.Mode.Type() == ufs.TypeFile && in.Size > 0 {
			head, start := volume.Range{Inode: in, To: min(in.Size, maxPlannedBytes, w.maxAhead/8)}, p.end
			p.end += max(min(head.To, in.Allocated), minCost)
			p.files[ino], added = plannedFile{head, start, p.end}, append(added, head)
		}
	}
	return added
}

// push adds the entries of dir to the pending stack, with the files on top. If after is not 0, it adds only those
// that the program reads after that inode.
func (w *walkReadAhead) push(dir *directory, after ufs.Ino) {
	entries := dir.entries
	if w.sortVotes > 0 {
		entries = dir.sorted
	}
	var files []ufs.Ino
	for _, e := range slices.Backward(entries[indexOf(entries, after)+1:]) {
		if !w.tree.volume.Dirs.Has(e.ino) {
			files = append(files, e.ino)
		} else if !e.isDot() {
			w.plan.pending = append(w.plan.pending, e.ino)
		}
	}
	w.plan.pending = append(w.plan.pending, files...)
}

// enter reads a directory that is new to the plan, and pushes its entries.
func (w *walkReadAhead) enter(ctx context.Context, ino, after ufs.Ino) {
	if w.plan.entered[ino] {
		return
	}
	w.plan.entered[ino] = true
	w.plan.end += minCost // Otherwise a tree of empty directories would be planned to its end.
	w.countBandMiss(ino)
	for len(w.dueBands) > 0 {
		w.sweep(ctx, <-w.dueBands)
	}
	if dir, err := w.tree.directory(ctx, ino); err == nil {
		w.push(dir, after)
	}
}

// climb continues the plan in the parent of its top directory, and further up until something is pending. It reports
// false, now and later, once it reaches a directory that the program has not listed.
func (w *walkReadAhead) climb(ctx context.Context) bool {
	for p := &w.plan; p.top != 0 && len(p.pending) == 0; {
		child := p.top
		p.top = 0
		if dir, err := w.tree.directory(ctx, child); err == nil {
			if parent, ok := dir.lookup(".."); ok && w.wasListed(parent.ino) && !p.entered[parent.ino] {
				p.top = parent.ino
				w.enter(ctx, parent.ino, child)
			}
		}
	}
	return len(w.plan.pending) > 0
}
