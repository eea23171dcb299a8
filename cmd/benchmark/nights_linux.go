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

// patch holds blocks of an image by their offsets. A volume's patch 1 to 7 each
// lead to the next night, and patch 0 leads from any state back to night 0.
type patch map[int64][]byte

const patchBlock = 4096

func (t *trial) patchFile(night int) string { return t.file(fmt.Sprintf(".night%d", night)) }

// recordWeek copies the living image to path, and saves as patches what
// advance does to it on each night.
func (t *trial) recordWeek(path, living string, advance func() error) error {
	if err := t.run("cp", "--sparse=auto", living, path); err != nil {
		return err
	}
	back := patch{}
	for night := 1; night <= ufstest.LastNight; night++ {
		forth := patch{}
		err := steps(
			advance,
			func() error { return context.Cause(t.ctx) },
			func() error { return diff(path, living, forth, back) },
			func() error { return forth.apply(path) },
			func() error { return forth.save(t.patchFile(night)) },
		)
		if err != nil {
			return err
		}
	}
	return errors.Join(back.apply(path), back.save(t.patchFile(0)))
}

// diff puts the blocks that changed into forth and, the first time, their old contents into back.
func diff(oldPath, newPath string, forth, back patch) error {
	oldFile, err := os.Open(oldPath)
	if err != nil {
		return err
	}
	defer oldFile.Close()
	newFile, err := os.Open(newPath)
	if err != nil {
		return err
	}
	defer newFile.Close()
	before, after := make([]byte, 64*patchBlock), make([]byte, 64*patchBlock)
	for offset := int64(0); ; {
		n, err := oldFile.Read(before)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := io.ReadFull(newFile, after[:n]); err != nil {
			return err
		}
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

func (p patch) apply(path string) error {
	image, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for offset, block := range p {
		if _, err = image.WriteAt(block, offset); err != nil {
			break
		}
	}
	return errors.Join(err, image.Close())
}

func (p patch) save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(p), file.Close())
}

// toNight applies a patch to the volume, which is marked as changed until it is rewound.
func (t *trial) toNight(night int) error {
	file, err := os.Open(t.patchFile(night))
	if err != nil {
		return err
	}
	defer file.Close()
	var p patch
	return steps(
		func() error { return gob.NewDecoder(file).Decode(&p) },
		func() error { return os.WriteFile(t.file(".changed"), nil, 0o644) },
		func() error { return p.apply(t.file(".img")) },
	)
}

// rewind takes the volume back to night 0.
func (t *trial) rewind() error {
	if !exists(t.file(".changed")) {
		return nil
	}
	if err := t.toNight(0); err != nil {
		return err
	}
	return os.Remove(t.file(".changed"))
}
