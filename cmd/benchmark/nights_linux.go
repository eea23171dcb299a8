package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/warmdump/warmdump/ufs/ufstest"
)

// patch holds blocks of an image by their offsets. Patches 1 to 7 each take a volume to that night from the night
// before, and patch 0 takes it from any night back to night 0.
type patch map[int64][]byte

const patchBlock = 4096

func (t *trial) patchFile(night int) string { return t.file(fmt.Sprintf(".night%d", night)) }

// recordWeek copies the image at living to path, and saves a patch for what advance does to that image on each night.
func (t *trial) recordWeek(path, living string, advance func() error) {
	t.run("cp", "--sparse=auto", living, path)
	back := patch{}
	for night := 1; night <= ufstest.LastNight; night++ {
		t.check(advance())
		t.check(context.Cause(t.ctx))
		forth := t.diff(path, living, back)
		t.apply(forth, path)
		t.savePatch(night, forth)
	}
	t.apply(back, path)
	t.savePatch(0, back)
}

// diff returns the blocks that have changed. It adds their old contents to back, unless back already has the block.
func (t *trial) diff(oldPath, newPath string, back patch) patch {
	oldFile, newFile := t.open(oldPath, os.O_RDONLY), t.open(newPath, os.O_RDONLY)
	defer oldFile.Close()
	defer newFile.Close()
	forth, before, after := patch{}, make([]byte, 64*patchBlock), make([]byte, 64*patchBlock)
	for offset := int64(0); ; {
		n, err := oldFile.Read(before)
		if err == io.EOF {
			return forth
		}
		t.check(err)
		_, err = io.ReadFull(newFile, after[:n])
		t.check(err)
		for i := 0; i < n; i += patchBlock {
			was, is, at := before[i:min(i+patchBlock, n)], after[i:min(i+patchBlock, n)], offset+int64(i)
			if !bytes.Equal(was, is) {
				forth[at] = bytes.Clone(is)
				if back[at] == nil {
					back[at] = bytes.Clone(was)
				}
			}
		}
		offset += int64(n)
	}
}

func (t *trial) apply(p patch, path string) {
	image := t.open(path, os.O_WRONLY)
	defer func() { t.check(image.Close()) }()
	for offset, block := range p {
		_, err := image.WriteAt(block, offset)
		t.check(err)
	}
}

func (t *trial) savePatch(night int, p patch) {
	file := t.open(t.patchFile(night), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	t.check(errors.Join(gob.NewEncoder(file).Encode(p), file.Close()))
}

// toNight applies a patch to the volume, which is marked as changed until it is rewound.
func (t *trial) toNight(night int) {
	var p patch
	file := t.open(t.patchFile(night), os.O_RDONLY)
	t.check(errors.Join(gob.NewDecoder(file).Decode(&p), file.Close()))
	t.check(os.WriteFile(t.file(".changed"), nil, 0o644))
	t.apply(p, t.file(".img"))
}

// rewind takes the volume back to night 0.
func (t *trial) rewind() {
	if exists(t.file(".changed")) {
		t.toNight(0)
		t.check(os.Remove(t.file(".changed")))
	}
}
