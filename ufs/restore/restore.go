package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/warmdump/warmdump/ufs/tape"
)

// Target says what to restore, and where.
type Target struct {
	Dir       string   // Dir is created if it does not exist.
	Paths     []string // Paths select files and subtrees, from the volume's root. With none, all is restored.
	Overwrite bool     // Overwrite replaces files that are in the way.
}

// Result counts what was restored. Bytes does not include holes.
type Result struct {
	Directories, Files, Bytes int64
}

func (r Result) String() string {
	return counted(int(r.Files), "file", "files") + " and " + counted(int(r.Directories), "directory", "directories")
}

// extractor writes a tree below a directory.
type extractor struct {
	*report
	Target
	handles  *handles
	dirState map[*directory]dirState // dirState does not change once files are being written.
	abort    context.CancelCauseFunc
}

type dirState uint8

const (
	dirFailed   dirState = iota // The directory could not be made, and nothing is written below it.
	dirKept                     // The directory already existed, and keeps its own metadata.
	dirRestored                 // The directory gets the archive's metadata after all files are written.
)

// Restore writes the final state of a chain below a directory, and never outside it.
func Restore(ctx context.Context, o Options, to Target) (Result, error) {
	c, err := openChain(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	c.reportChain(false)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t := c.readTree(ctx, to.Paths)
	if len(t.dirs) == 0 {
		return Result{}, errors.Join(context.Cause(ctx), c.finish())
	}

	x := &extractor{report: c.report, Target: to, dirState: make(map[*directory]dirState, len(t.dirs)), abort: abort}
	if err := x.openTarget(t.dirs); err != nil {
		return Result{}, fmt.Errorf("%s: %w", to.Dir, tape.WithoutPath(err))
	}
	defer x.handles.close()
	for _, d := range t.dirs[1:] {
		if ctx.Err() == nil {
			x.dirState[d] = x.makeDirectory(d)
		}
	}
	result := x.writeFiles(c.files(ctx, t))
	// Children are finished first, because a directory's final mode may deny access to them.
	for _, d := range slices.Backward(t.dirs) {
		if x.dirState[d] == dirRestored {
			x.fail(d.path(), x.finishDirectory(d))
			result.Directories++
		}
	}
	err = c.finish()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func (x *extractor) openTarget(dirs []*directory) error {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(x.Dir)), 0o777); err != nil {
		return err
	}
	err := os.Mkdir(x.Dir, 0o700)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	root, err := os.OpenRoot(x.Dir + "/") // The slash makes opening a FIFO fail instead of block.
	if err != nil {
		return err
	}
	top := dirs[0]
	x.handles, x.dirState[top] = newHandles(root, dirs), dirKept
	if !existed || top.selected && (x.Overwrite || isEmpty(root)) {
		x.dirState[top] = dirRestored
		_ = allowOwner(root, ".") // If a failure matters, creating the first file reports it.
	}
	return nil
}

// isEmpty reports whether a directory holds no more than a new file system does.
func isEmpty(root *os.Root) bool {
	dir, err := root.Open(".")
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(3)
	return (err == nil || errors.Is(err, io.EOF)) &&
		!slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" && name != ".snap" })
}

// allowOwner gives the owner full access to a directory, which an earlier restore may have left without it.
func allowOwner(parent *os.Root, name string) error {
	info, err := parent.Lstat(name)
	if err != nil || info.Mode()&0o700 == 0o700 {
		return err
	}
	return parent.Chmod(name, info.Mode()|0o700)
}

func (x *extractor) makeDirectory(d *directory) dirState {
	state := dirRestored
	parent := x.create(d.path(), x.fail, func(parent *handle, name string) error {
		err := parent.Mkdir(name, 0o700)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if info, statErr := parent.Lstat(name); statErr != nil || !info.IsDir() {
			return err
		}
		if x.Overwrite && d.selected {
			return allowOwner(parent.Root, name)
		}
		state = dirKept
		return nil
	})
	if parent == nil {
		return dirFailed
	}
	x.handles.put(parent)
	return state
}

func (x *extractor) finishDirectory(d *directory) error {
	h, err := x.handles.get(d)
	if err != nil {
		return err
	}
	defer x.handles.put(h)
	fd, err := h.fd()
	if err != nil {
		return err
	}
	// The times come first, because they are set by name and the final mode may forbid even looking up ".".
	x.setTimes(fd, ".", d.file, d.path())
	x.setOwnerAndMode(fd, d.file, d.path())
	x.setFlags(fd, d.file, d.path())
	return nil
}

// create makes a name with try, which must fail if the name exists. With Overwrite, an existing name is removed
// first, so nothing is ever written through a link. If the name cannot be made, the error goes to onError.
// create returns the name's directory, which the caller must put back, or nil after any failure.
func (x *extractor) create(at treePath, onError func(treePath, error), try func(dir *handle, name string) error) *handle {
	if x.dirState[at.dir] == dirFailed {
		return nil
	}
	dir, err := x.handles.get(at.dir)
	if err != nil {
		x.fail(at, err)
		return nil
	}
	if err = try(dir, at.name); x.Overwrite && errors.Is(err, syscall.EEXIST) {
		if err = dir.Remove(at.name); err == nil {
			err = try(dir, at.name)
		} else if errors.Is(err, fs.ErrExist) {
			err = errors.New("a directory with files in it is in the way")
		}
	}
	if err != nil {
		x.handles.put(dir)
		onError(at, err)
		return nil
	}
	return dir
}

// fail reports an error that kept a path from being restored, if err is not nil. A full or read-only target aborts.
func (x *extractor) fail(at treePath, err error) {
	switch err = tape.WithoutPath(err); {
	case err == nil:
	case errors.Is(err, syscall.EEXIST):
		x.groupProblem("already there, and kept for lack of --overwrite", at)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EROFS):
		x.abort(fmt.Errorf("%s: stopped at %s: %w", x.Dir, at, err))
	default:
		x.problem("%s: %v", at, err)
	}
}
