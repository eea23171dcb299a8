package restore_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// node is an inode to pass to build, which writes it whether or not it is valid.
type node struct {
	ufs.Attr
	data, area []byte
	unchanged  bool // The inode is listed as in use, but not as dumped.
	omitted    bool // The inode is listed as dumped, but is not written.
	damaged    bool
}

func inode(ino ufs.Ino, mode ufs.Mode, data string) node {
	return node{Attr: ufs.Attr{Ino: ino, Mode: mode, UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()),
		Size: int64(len(data)), Mtime: ufs.Time{Sec: 1e9}}, data: []byte(data)}
}

func file(ino ufs.Ino, data string) node      { return inode(ino, ufs.TypeFile|0o644, data) }
func symlink(ino ufs.Ino, target string) node { return inode(ino, ufs.TypeSymlink|0o777, target) }
func unchanged(ino ufs.Ino) node              { return node{Attr: ufs.Attr{Ino: ino}, unchanged: true} }

func name(text string, ino ufs.Ino) ufs.DirEntry { return ufs.DirEntry{Ino: ino, Name: []byte(text)} }

func dir(ino ufs.Ino, entries ...ufs.DirEntry) node {
	format := ufs.DirFormat{Order: binary.LittleEndian, Block: 512}
	return inode(ino, ufs.TypeDir|0o755, string(format.Pack(slices.Values(entries), 512)))
}

func (n node) with(change func(*node)) node {
	change(&n)
	return n
}

func (n node) chmod(perm ufs.Mode) node {
	n.Mode = n.Mode.Type() | perm
	return n
}

// level describes a dump that is dated day and builds on the dump of baseDay. A baseDay of 0 makes it a full dump.
func level(level, day, baseDay int) tape.Info {
	info := tape.Info{Level: level, Date: time.Unix(int64(day)*86400, 0), Host: "host", Device: "/dev/a", Order: binary.LittleEndian}
	if baseDay != 0 {
		info.Base = time.Unix(int64(baseDay)*86400, 0)
	}
	return info
}

var must = testenv.Must

func build(t testing.TB, info tape.Info, nodes ...node) []byte {
	t.Helper()
	var archive bytes.Buffer
	w, err := tape.NewWriter(tape.SingleVolume(&archive), info, 4)
	must(t, err)
	inUse, dumped := ufs.NewBitmap(int64(len(nodes)+100)), ufs.NewBitmap(int64(len(nodes)+100))
	for _, n := range nodes {
		if inUse.Set(n.Ino); !n.unchanged {
			dumped.Set(n.Ino)
		}
	}
	must(t, w.Maps(inUse, dumped))
	for _, n := range nodes {
		if n.unchanged || n.omitted {
			continue
		}
		n.ExtSize = int32(len(n.area))
		must(t, w.Begin(&n.Attr))
		if len(n.data) > 0 {
			must(t, w.Data([]ufs.Span{{Length: int64(len(n.data))}}, n.data))
		}
		must(t, w.Attrs(n.area), w.End(n.damaged))
	}
	must(t, w.Close())
	return archive.Bytes()
}

func save(t testing.TB, archive []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "archive")
	must(t, os.WriteFile(path, archive, 0o600))
	return path
}

func saved(t testing.TB, info tape.Info, nodes ...node) string {
	return save(t, build(t, info, nodes...))
}

// full saves a level 0 of day 1.
func full(t testing.TB, nodes ...node) string { return saved(t, level(0, 1, 0), nodes...) }

// outcome holds the lines that a command logged, and its error. Its checks return it, so that they can be chained.
type outcome struct {
	t     testing.TB
	dir   string // dir is the target of a restore.
	lines []string
	err   error
}

func (o *outcome) add(line string) { o.lines = append(o.lines, line) }

func (o *outcome) options(archives ...string) restore.Options {
	return restore.Options{Archives: archives, Log: o.add}
}

func (o *outcome) path(name string) string { return filepath.Join(o.dir, name) }

func (o *outcome) String() string {
	if o.err != nil {
		return strings.Join(append(o.lines, o.err.Error()), "\n")
	}
	return strings.Join(o.lines, "\n")
}

func (o *outcome) succeeds(saying ...string) *outcome { o.t.Helper(); return o.check(false, saying...) }
func (o *outcome) fails(saying ...string) *outcome    { o.t.Helper(); return o.check(true, saying...) }

func (o *outcome) check(fails bool, saying ...string) *outcome {
	o.t.Helper()
	if (o.err != nil) != fails {
		o.t.Errorf("want failure %v, got:\n%s", fails, o)
	}
	for _, want := range saying {
		if !strings.Contains(o.String(), want) {
			o.t.Errorf("want %q in:\n%s", want, o)
		}
	}
	return o
}

func runWith(t testing.TB, options restore.Options, to restore.Target) *outcome {
	o := &outcome{t: t, dir: to.Dir}
	options.Log = o.add
	_, o.err = restore.Restore(t.Context(), options, to)
	return o
}

func run(t testing.TB, to restore.Target, archives ...string) *outcome {
	return runWith(t, restore.Options{Archives: archives}, to)
}

// extract restores into a new directory.
func extract(t testing.TB, archives ...string) *outcome {
	return run(t, restore.Target{Dir: filepath.Join(scratch(t), "out")}, archives...)
}

// scratch returns a temporary directory that is removed even if its contents deny their owner access.
func scratch(t testing.TB) string {
	dir := t.TempDir()
	if os.Geteuid() != 0 {
		t.Cleanup(func() { openUp(dir) })
	}
	return dir
}

// openUp gives the owner access to everything below dir.
func openUp(dir string) {
	_ = filepath.Walk(dir, func(path string, info os.FileInfo, _ error) error {
		if info != nil && info.IsDir() && info.Mode()&0o700 != 0o700 && os.Chmod(path, 0o700) == nil {
			openUp(path)
		} else if info != nil && info.Mode().IsRegular() {
			_ = os.Chmod(path, info.Mode()|0o400)
		}
		return nil
	})
}

// holds checks that the restored tree is want, which is written like "a/ a/file=text link->target".
func (o *outcome) holds(want string) *outcome {
	o.t.Helper()
	var got []string
	must(o.t, filepath.Walk(o.dir, func(path string, info os.FileInfo, err error) error {
		if err != nil || path == o.dir {
			return err
		}
		name := path[len(o.dir)+1:]
		switch info.Mode().Type() {
		case os.ModeDir:
			name += "/"
		case os.ModeSymlink:
			target, _ := os.Readlink(path)
			name += "->" + target
		case 0:
			data, _ := os.ReadFile(path)
			name += "=" + string(data)
		}
		got = append(got, name)
		return nil
	}))
	if strings.Join(got, " ") != want {
		o.t.Errorf("restored %q, want %q", strings.Join(got, " "), want)
	}
	return o
}

// hasMode checks the type and permissions of a restored path.
func (o *outcome) hasMode(name string, want os.FileMode) *outcome {
	o.t.Helper()
	info, err := os.Lstat(o.path(name))
	must(o.t, err)
	if info.Mode() != want {
		o.t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
	}
	return o
}
