package media

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume/backing"
)

type kind int

const (
	kindFile kind = iota
	kindStdout
	kindFIFO
	kindDevice
	kindRemote
	kindCommand
)

var errIsSource = errors.New("the output is the source itself, or overlaps it")

// target is the file, device, command or remote path that an output's name refers to.
type target struct {
	kind      kind
	name      string      // name is how messages refer to the target.
	host      string      // host is the [user@]host of a remote target.
	path      string      // path is free of symlinks for a plain file, and is the text of a command.
	info      os.FileInfo // info is nil unless the target exists on this host.
	removable bool        // The device can take a new medium for each volume.
	tape      bool        // Each write makes one block on the medium.
}

// wrap prefixes err with the name that the user gave, and removes any other path from it. It returns nil for nil.
func (t target) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", display.Text(t.name), tape.WithoutPath(err))
}

// among reports whether one of the others is the same path or the same device.
func (t target) among(others []target) bool {
	return slices.ContainsFunc(others, func(other target) bool {
		return t.host == other.host && t.path == other.path || t.kind == kindDevice && backing.Same(t.info, other.info)
	})
}

func resolveTargets(o *Options) ([]target, error) {
	if (o.Pipe == "") == (len(o.Names) == 0) {
		return nil, errors.New("give either output names or a command")
	}
	if o.Pipe != "" {
		return []target{{kind: kindCommand, name: o.Pipe, path: o.Pipe}}, nil
	}
	var targets []target
	var host string // As in dump(8), host:a,b means two names on that host.
	for _, name := range o.Names {
		if name == "" {
			return nil, errors.New("an output's name is empty")
		}
		t := target{name: name, path: name}
		if before, after, found := strings.Cut(name, ":"); found && !strings.Contains(before, "/") {
			t.kind, host, t.path = kindRemote, before, after
		}
		var err error
		if t.kind == kindRemote || host != "" {
			err = t.resolveRemote(host)
		} else {
			err = t.resolveLocal(o.Source, o.SnapshotOf)
		}
		switch {
		case err != nil:
		case t.kind == kindStdout && len(o.Names) > 1:
			err = errors.New("it cannot be one of several volumes")
		case t.tape && o.Compress != "":
			err = errors.New("a tape takes whole blocks, which a compressed archive does not have")
		case (t.kind == kindFile || t.kind == kindRemote && !t.onDevice()) && t.among(targets):
			err = errors.New("it is named for two volumes")
		}
		if err != nil {
			return nil, t.wrap(err)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (t *target) resolveLocal(source, snapshotOf os.FileInfo) error {
	var err error
	if t.path == "-" || t.path == "/dev/stdout" {
		t.kind, t.name = kindStdout, "standard output"
		t.info, err = os.Stdout.Stat()
	} else {
		t.info, err = os.Stat(t.path)
	}
	switch {
	// A missing drive is an error, so that the archive does not become a plain file in /dev.
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(t.path) != "/dev":
		return t.resolveFile()
	case err != nil:
		return err
	case backing.Overlaps(t.info, source) || backing.Overlaps(t.info, snapshotOf):
		return errIsSource
	}
	mode := t.info.Mode()
	if mode&fs.ModeDevice != 0 {
		null, _ := os.Stat(os.DevNull)
		isNull := backing.Same(t.info, null)
		t.tape = mode&fs.ModeCharDevice != 0 && !isNull
		t.removable = !isNull && t.kind != kindStdout
	}
	switch {
	case t.kind == kindStdout:
	case mode.IsRegular():
		// A rename ignores the file's mode, and would replace a file that its owner has write-protected.
		if err := unix.Access(t.path, unix.W_OK); err != nil {
			return err
		}
		return t.resolveFile()
	case mode.IsDir():
		return syscall.EISDIR
	case mode&fs.ModeNamedPipe != 0:
		t.kind = kindFIFO
	default:
		t.kind = kindDevice
	}
	return nil
}

// resolveFile sets t.path to the file that will be replaced, by following symlinks. That file need not exist.
func (t *target) resolveFile() error {
	const maxLinks = 40
	for range maxLinks {
		// filepath.Dir and Join would clean the path, which is wrong where ".." follows a symlink.
		dir, base := filepath.Split(t.path)
		dir, err := backing.RealPath(dir)
		if err != nil {
			return err
		}
		t.path = filepath.Join(dir, base)
		link, err := os.Readlink(t.path)
		if err != nil {
			return nil
		}
		if t.path = link; !filepath.IsAbs(link) {
			t.path = dir + "/" + link
		}
	}
	return syscall.ELOOP
}
