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
)

// Target says what to restore, and where.
type Target struct {
	Dir       string   // made if need be
	Paths     []string // files and subtrees, from the volume's root; none for all
	Overwrite bool     // replace what is in the way
}

// Result counts what was restored.
type Result struct {
	Directories, Files int64
	Bytes              int64 // without holes
}

// String puts the result in words.
func (r Result) String() string {
	return counted(int(r.Files), "file", "files") + " and " + counted(int(r.Directories), "directory", "directories")
}

// extractor writes a tree below a directory.
type extractor struct {
	*report
	Target
	handles *handles
	fate    map[*directory]fate // fixed before any file is written
	abort   context.CancelCauseFunc
}

// fate is what became of a directory.
type fate uint8

const (
	failed fate = iota // nothing is written below it
	kept               // it was there, and keeps its own metadata
	ours               // it gets the archive's metadata, last of all
)

// Restore writes the final state of a chain below a directory, and never outside it.
func Restore(ctx context.Context, o Options, to Target) (Result, error) {
	c, err := openChain(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	c.explain(false)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t := c.readTree(ctx, to.Paths)
	if len(t.dirs) == 0 {
		return Result{}, errors.Join(context.Cause(ctx), c.finish())
	}

	x := &extractor{report: c.report, Target: to, fate: make(map[*directory]fate, len(t.dirs)), abort: abort}
	if err := x.openTarget(t.dirs); err != nil {
		return Result{}, fmt.Errorf("%s: %w", to.Dir, cause(err))
	}
	defer x.handles.close()
	for _, d := range t.dirs[1:] {
		if x.fate[d.parent] != failed && ctx.Err() == nil {
			x.fate[d] = x.makeDirectory(d)
		}
	}
	result := x.writeFiles(c.files(ctx, t))
	// Children first: a directory's own mode may lock us out.
	for _, d := range slices.Backward(t.dirs) {
		if x.fate[d] == ours {
			x.finishDirectory(d)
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
	made := os.Mkdir(x.Dir, 0o700)
	if made != nil && !errors.Is(made, fs.ErrExist) {
		return made
	}
	root, err := os.OpenRoot(x.Dir + "/") // the slash refuses a FIFO, which would block
	if err != nil {
		return err
	}
	top := dirs[0]
	x.handles, x.fate[top] = newHandles(root, dirs), kept
	if made == nil || top.whole && (x.Overwrite || isFresh(root)) {
		x.fate[top] = ours
		_ = unlock(root, ".") // if that matters, the first file says so
	}
	return nil
}

// isFresh reports whether a directory holds no more than a new file system does.
func isFresh(root *os.Root) bool {
	dir, err := root.Open(".")
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(3)
	return (err == nil || errors.Is(err, io.EOF)) &&
		!slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" && name != ".snap" })
}

// unlock lets the owner into a directory that an earlier restore has closed.
func unlock(parent *os.Root, name string) error {
	info, err := parent.Lstat(name)
	if err != nil || info.Mode()&0o700 == 0o700 {
		return err
	}
	return parent.Chmod(name, info.Mode()|0o700)
}

func (x *extractor) makeDirectory(d *directory) fate {
	parent, err := x.handles.get(d.parent)
	if err != nil {
		x.fail(d.place(), err)
		return failed
	}
	defer x.handles.put(parent)
	result := ours
	err = x.create(parent, d.name, func() error {
		err := parent.Mkdir(d.name, 0o700)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if info, statErr := parent.Lstat(d.name); statErr != nil || !info.IsDir() {
			return err
		}
		if x.Overwrite && d.whole {
			return unlock(parent.Root, d.name)
		}
		result = kept
		return nil
	})
	if err != nil {
		x.fail(d.place(), err)
		return failed
	}
	return result
}

func (x *extractor) finishDirectory(d *directory) {
	h, err := x.handles.get(d)
	if err != nil {
		x.fail(d.place(), err)
		return
	}
	defer x.handles.put(h)
	fd, err := h.fd()
	if err != nil {
		x.fail(d.place(), err)
		return
	}
	// Times are set by name, and the mode may forbid even looking up ".".
	x.setTimes(fd, ".", d.file, d.place())
	x.setOwnerAndMode(fd, d.file, d.place())
	x.setFlags(fd, d.file, d.place())
}

// create runs an exclusive creation. What is in the way is removed if that was
// asked for, and never written through.
func (x *extractor) create(in *handle, name string, try func() error) error {
	err := try()
	if !x.Overwrite || !errors.Is(err, syscall.EEXIST) {
		return err
	}
	if err := in.Remove(name); errors.Is(err, fs.ErrExist) {
		return errors.New("a directory with files in it is in the way")
	} else if err != nil {
		return err
	}
	return try()
}

// fail reports a path that could not be restored.
func (x *extractor) fail(at place, err error) {
	switch err = cause(err); {
	case errors.Is(err, syscall.EEXIST):
		x.tallyProblem("already there, and kept for lack of --overwrite", at)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EROFS):
		x.abort(fmt.Errorf("%s: stopped at %s: %w", x.Dir, at, err))
	default:
		x.problem("%s: %v", at, err)
	}
}
