package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// extract writes the volume's tree to dir.
func (t *trial) extract(dir string) error {
	return t.run(shell(`warmdump dump -0af - --no-cache "$1" | warmdump restore --to "$2" -`, t.file(".img"), dir)...)
}

// makeExt4 makes the volume's twin for Debian's dump: the same tree on ext4, in
// an image of the same size.
func (t *trial) makeExt4(path string) error {
	info, err := os.Stat(t.file(".img"))
	if err != nil {
		return err
	}
	whole, dir := t.path("whole"), t.path("ext4")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	t.undo = append(t.undo, func() error {
		if !mounted(dir) {
			return nil
		}
		return exec.Command("umount", dir).Run()
	})
	err = steps(
		func() error {
			return t.run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-i", "8192", "-m", "0", whole, strconv.FormatInt(info.Size()>>10, 10)+"k")
		},
		// Delayed allocation would undo the interleaving of scatter.
		func() error { return t.run("mount", "-o", "loop,nodelalloc,noinit_itable", whole, dir) },
		func() error {
			if isAged(t.volume) {
				return t.scatter(dir)
			}
			return t.extract(dir)
		},
		func() error { return t.run("umount", dir) },
	)
	switch {
	case err != nil:
		return err
	case isLarge(t.volume):
		// To save space the files' blocks become holes, which a model reads no faster.
		return t.run("e2image", "-r", whole, path)
	}
	return os.Rename(whole, path)
}

// scatter lays the tree out as years of use would: the files are filled in a
// random order, by six writers who take turns.
func (t *trial) scatter(dir string) error {
	const writers, turn = 6, 32 << 10
	tree := t.path("tree")
	if err := t.extract(tree); err != nil {
		return err
	}
	if err := t.run("cp", "-a", "--attributes-only", tree+"/.", dir); err != nil {
		return err
	}
	var names []string
	seen := map[uint64]bool{}
	err := fs.WalkDir(os.DirFS(tree), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return err
		}
		info, err := e.Info()
		if err == nil && !seen[info.Sys().(*syscall.Stat_t).Ino] {
			seen[info.Sys().(*syscall.Stat_t).Ino], names = true, append(names, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	rand.New(rand.NewPCG(1, 0)).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })

	type writer struct{ from, to *os.File }
	var active []writer
	finish := func(w writer) error { return errors.Join(w.from.Close(), w.to.Close()) }
	defer func() {
		for _, w := range active {
			_ = finish(w) // after another error, so that the mount is not busy
		}
	}()
	for next := 0; len(names)+len(active) > 0 && t.ctx.Err() == nil; next++ {
		if len(active) < writers && len(names) > 0 {
			from, fromErr := os.Open(filepath.Join(tree, names[0]))
			to, toErr := os.OpenFile(filepath.Join(dir, names[0]), os.O_WRONLY, 0)
			active, names = append(active, writer{from, to}), names[1:]
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
		}
		i := next % len(active)
		_, err := io.CopyN(active[i].to, active[i].from, turn)
		if errors.Is(err, io.EOF) {
			err = finish(active[i])
			active = slices.Delete(active, i, i+1)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(t.ctx)
}
