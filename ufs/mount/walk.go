//go:build linux || freebsd

package mount

import (
	"context"
	"maps"
	"slices"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/volume"
)

const (
	// straysToStart is how many unforeseen files in a row start a new plan.
	straysToStart = 3
	// fileHead is how much of a file is planned. Its reader's sequence brings the rest.
	fileHead = 2 << 20
	// leastCost is what the smallest file counts for, which bounds the plan's length.
	leastCost = 8 << 10
	// The window is leastWindow, and this many times the credit.
	leastWindow, windowPerCredit = 4 << 20, 128
)

// visit is the first read of a file.
type visit struct{ file, dir ufs.Ino }

// walk reads ahead of a program that reads its way through the tree, such as
// tar. It lists the files that come next, depth first, and asks for them in
// large batches, which the cache reads in the order of the disk.
//
// Programs differ in when they descend. The plan puts a directory's files before
// its subdirectories, so that a wrong guess brings a file early rather than late.
// Only run's goroutine touches the plan.
type walk struct {
	tree      *tree
	maxWindow int64
	visits    chan visit

	// Positions count the cost of the files planned so far.
	planned           map[ufs.Ino]step
	queue             []step // from the program's position on
	reached, frontier int64
	// credit grows with the planned files that are read, and falls with those passed over.
	credit int64
	stack  []frame // where planning goes on
	top    ufs.Ino // the highest directory in the plan
	// entered keeps a damaged tree from being planned in circles.
	entered map[ufs.Ino]bool

	strays    int
	lastStray visit
	// byName is positive if the program sorts names, rather than keep their order on disk.
	byName int
}

// step is a file's place in the plan.
type step struct {
	volume.Range
	end, cost int64
}

// frame is what is left to plan of a directory.
type frame struct{ files, subdirs []entry }

func newWalk(t *tree, maxWindow int64) *walk {
	return &walk{tree: t, maxWindow: maxWindow, visits: make(chan visit, 4096)}
}

// note never waits: a lost hint costs only time.
func (w *walk) note(v visit) {
	select {
	case w.visits <- v:
	default:
	}
}

func (w *walk) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case v := <-w.visits:
			w.follow(ctx, v)
			// Catch up first, so as not to plan what has been read already.
			if len(w.visits) == 0 {
				w.refill(ctx)
			}
		}
	}
}

func (w *walk) follow(ctx context.Context, v visit) {
	if v.dir == 0 {
		return // a file with several names says nothing of where the program is
	}
	if s, ok := w.planned[v.file]; ok {
		delete(w.planned, v.file)
		passedOver := max(0, s.end-s.cost-w.reached)
		w.credit = min(max(0, w.credit+s.cost-passedOver/8), w.maxWindow)
		w.reached, w.strays = max(w.reached, s.end), 0
		return
	}
	if !w.tree.wasListed(v.dir) {
		return
	}
	dir, err := w.tree.directory(ctx, v.dir)
	if err != nil {
		return
	}
	if last := w.lastStray; last.dir == v.dir {
		w.byName = max(-2, min(2, w.byName+follows(dir.sorted, last.file, v.file)-follows(dir.entries, last.file, v.file)))
	}
	w.lastStray = v
	if w.strays++; w.strays >= straysToStart {
		w.strays, w.credit = 0, w.credit/2
		w.queue, w.reached, w.frontier = nil, 0, 0
		w.planned, w.entered = map[ufs.Ino]step{}, map[ufs.Ino]bool{v.dir: true}
		w.top, w.stack = v.dir, []frame{w.after(dir, v.file)}
	}
}

func indexOf(entries []entry, ino ufs.Ino) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.ino == ino && !e.isDot() })
}

// follows is 1 if b comes soon after a, and otherwise 0.
func follows(entries []entry, a, b ufs.Ino) int {
	if distance := indexOf(entries, b) - indexOf(entries, a); distance > 0 && distance <= 2 {
		return 1
	}
	return 0
}

// after returns the part of dir that the program reads after ino: all, for 0.
func (w *walk) after(dir *directory, ino ufs.Ino) frame {
	entries := dir.entries
	if w.byName > 0 {
		entries = dir.sorted
	}
	entries = entries[indexOf(entries, ino)+1:]
	return frame{files: entries, subdirs: entries}
}

// refill asks for the next batch, and returns it, once most of the window has
// been read. Each batch costs a sweep of the disk, so they are few and large.
func (w *walk) refill(ctx context.Context) (batch []volume.Range) {
	window := leastWindow + windowPerCredit*w.credit
	if window > w.maxWindow/8 {
		window = w.maxWindow // from here on, a sweep costs much the same whatever it brings
	}
	if w.frontier-w.reached > window/8 {
		return nil
	}
	w.forget()
	unread, asked := w.between(w.reached, w.frontier), w.frontier
	w.plan(ctx, asked+window*7/8)
	if batch = w.between(asked, w.frontier); len(batch) == 0 {
		return nil
	}
	// Asking again for what is still unread makes the batch evict something else.
	w.tree.volume.Prefetch(ctx, unread)
	w.tree.volume.Prefetch(ctx, batch)
	return batch
}

func (w *walk) between(from, to int64) (ranges []volume.Range) {
	for _, s := range w.queue {
		if from < s.end && s.end <= to {
			ranges = append(ranges, s.Range)
		}
	}
	return ranges
}

// forget drops what the program has passed. It may yet come back for a
// directory's files, so those keep their place while there is room.
func (w *walk) forget() {
	w.queue = slices.DeleteFunc(w.queue, func(s step) bool { return s.end <= w.reached })
	if int64(len(w.planned)) > 4*w.maxWindow/leastCost {
		maps.DeleteFunc(w.planned, func(_ ufs.Ino, s step) bool { return s.end <= w.reached })
	}
}

// plan moves the frontier up to a position, or to the end of the tree.
func (w *walk) plan(ctx context.Context, to int64) {
	for w.frontier < to && ctx.Err() == nil && (len(w.stack) > 0 || w.climb(ctx)) {
		if in := w.advance(ctx); in != nil {
			head := min(in.Size, fileHead, w.maxWindow/8)
			cost := max(min(head, in.Allocated), leastCost)
			w.frontier += cost
			s := step{Range: volume.Range{Inode: in, To: head}, end: w.frontier, cost: cost}
			w.planned[in.Ino], w.queue = s, append(w.queue, s)
		}
	}
}

// advance takes one step through the tree, and returns the file that it finds, if any.
func (w *walk) advance(ctx context.Context) *ufs.Inode {
	f, dirs := &w.stack[len(w.stack)-1], w.tree.volume.Dirs
	switch {
	case len(f.files) > 0:
		e := f.files[0]
		if f.files = f.files[1:]; dirs.Has(e.ino) {
			break
		}
		if in, err := w.tree.inode(ctx, e.ino); err == nil && in.Mode.Type() == ufs.TypeFile && in.Size > 0 {
			return in
		}
	case len(f.subdirs) > 0:
		e := f.subdirs[0]
		if f.subdirs = f.subdirs[1:]; dirs.Has(e.ino) && !e.isDot() {
			w.enter(ctx, e.ino, 0)
		}
	default:
		w.stack = w.stack[:len(w.stack)-1]
	}
	return nil
}

// enter plans a directory from the entry for ino on.
func (w *walk) enter(ctx context.Context, dirIno, ino ufs.Ino) bool {
	if w.entered[dirIno] {
		return false
	}
	w.entered[dirIno] = true
	w.frontier += leastCost // or a desert of empty directories would be planned to its end
	w.tree.scout.note(dirIno)
	dir, err := w.tree.directory(ctx, dirIno)
	if err == nil {
		w.stack = append(w.stack, w.after(dir, ino))
	}
	return err == nil
}

// climb goes on in the parent of what has been planned, if the program has listed that.
func (w *walk) climb(ctx context.Context) bool {
	child := w.top
	if child == 0 {
		return false
	}
	w.top = 0
	dir, err := w.tree.directory(ctx, child)
	if err != nil {
		return false
	}
	parent, ok := dir.lookup("..")
	if !ok || !w.tree.wasListed(parent.ino) || !w.enter(ctx, parent.ino, child) {
		return false
	}
	w.top = parent.ino
	return true
}
