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
func (t *trial) extract(dir string) {
	t.run(shell(`warmdump dump -0af - --no-cache "$1" | warmdump restore --to "$2" -`, t.file(".img"), dir)...)
}

// makeExt4 makes an ext4 image with the volume's size and tree, for Debian's dump.
func (t *trial) makeExt4(path string) {
	info, err := os.Stat(t.file(".img"))
	t.check(err)
	whole, dir := t.path("whole"), t.path("ext4")
	t.check(os.Mkdir(dir, 0o755))
	t.cleanUp(func() error {
		if !mounted(dir) {
			return nil
		}
		return exec.Command("umount", dir).Run()
	})
	t.run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-i", "8192", "-m", "0", whole, strconv.FormatInt(info.Size()>>10, 10)+"k")
	// Delayed allocation would undo the interleaving of scatter.
	t.run("mount", "-o", "loop,nodelalloc,noinit_itable", whole, dir)
	if isAged(t.volume) {
		t.scatter(dir)
	} else {
		t.extract(dir)
	}
	t.run("umount", dir)
	if isLarge(t.volume) {
		// To save space the files' blocks become holes, which a modelled disk reads no faster than data.
		t.run("e2image", "-r", whole, path)
	} else {
		t.check(os.Rename(whole, path))
	}
}

// scatter lays the tree out as years of use would: six writers take turns to fill the files, in a random order.
func (t *trial) scatter(dir string) {
	const writers, turnBytes = 6, 32 << 10
	tree := t.path("tree")
	t.extract(tree)
	t.run("cp", "-a", "--attributes-only", tree+"/.", dir)
	var names []string
	seen := map[uint64]bool{}
	t.check(fs.WalkDir(os.DirFS(tree), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return err
		}
		info, err := e.Info()
		t.check(err)
		if ino := info.Sys().(*syscall.Stat_t).Ino; !seen[ino] { // A file with several links is written only once.
			seen[ino], names = true, append(names, name)
		}
		return nil
	}))
	rand.New(rand.NewPCG(1, 0)).Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })

	type writer struct{ from, to *os.File }
	var active []writer
	finish := func(w writer) error { return errors.Join(w.from.Close(), w.to.Close()) }
	defer func() {
		for _, w := range active {
			_ = finish(w) // After a failure, open files would keep the mount busy.
		}
	}()
	for next := 0; len(names)+len(active) > 0 && t.ctx.Err() == nil; next++ {
		if len(active) < writers && len(names) > 0 {
			from, fromErr := os.Open(filepath.Join(tree, names[0]))
			to, toErr := os.OpenFile(filepath.Join(dir, names[0]), os.O_WRONLY, 0)
			active, names = append(active, writer{from, to}), names[1:]
			t.check(errors.Join(fromErr, toErr))
		}
		i := next % len(active)
		_, err := io.CopyN(active[i].to, active[i].from, turnBytes)
		if errors.Is(err, io.EOF) {
			err = finish(active[i])
			active = slices.Delete(active, i, i+1)
		}
		t.check(err)
	}
	t.check(context.Cause(t.ctx))
}
