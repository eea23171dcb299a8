package mkfs

import (
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// checkConsistency checks what fsck would: link counts, block counts, and the groups' maps against the files' blocks.
func checkConsistency(t *testing.T, fs *FS, emptyFree int64) {
	t.Helper()
	image := ufstest.OpenImage(t, fs.Path)
	super := image.Super
	frag, groupFrags := int64(super.FragSize), fs.super.get32(fsGroupFrags)
	inodes, names, owners := map[ufs.Ino]*ufs.Inode{}, map[ufs.Ino]int32{}, map[int64]ufs.Ino{}
	image.Walk(func(_ string, in *ufs.Inode) { inodes[in.Ino] = in })
	for ino, in := range inodes {
		if in.Mode.Type() == ufs.TypeDir {
			for _, e := range image.Entries(in) {
				names[e.Ino]++
			}
		}
		extents, _ := super.AttrExtents(in, nil)
		runs, indirect := image.Map(in)
		for _, run := range runs {
			if in.Size > directBlocks*super.BytesMapped(0) {
				run.Length = roundUp(run.Length, super.BytesMapped(0))
			}
			extents = append(extents, run.Extent)
		}
		for _, block := range indirect {
			extents = append(extents, block.Extent)
		}
		before := len(owners)
		for _, e := range extents {
			for n := e.Offset / frag; n*frag < e.End(); n++ {
				if owners[n] != 0 || fs.groups[n/groupFrags].free.has(n%groupFrags) {
					t.Fatalf("fragment %d of inode %d is free, or is inode %d's too", n, ino, owners[n])
				}
				owners[n] = ino
			}
		}
		if held := int64(len(owners)-before) * frag; held != in.Allocated {
			t.Errorf("inode %d holds %d bytes and counts %d", ino, held, in.Allocated)
		}
	}
	if want := emptyFree + frag - int64(len(owners))*frag; fs.Free() != want {
		t.Errorf("%d bytes are free, want %d", fs.Free(), want)
	}
	marked := 0
	for g := range super.Groups {
		group, err := super.ParseGroup(g, image.Read(super.GroupExtent(g)))
		testenv.Must(t, err)
		for i := range super.InodesPerGroup {
			if ino := ufs.Ino(g*super.InodesPerGroup + i); ino >= ufs.RootIno && group.Used(i) {
				marked++
				if in := inodes[ino]; in == nil || in.Links != names[ino] {
					t.Errorf("inode %d is in use and has %d names: %+v", ino, names[ino], in)
				}
			}
		}
	}
	if marked != len(inodes) {
		t.Errorf("%d inodes are marked as used, and %d have a name", marked, len(inodes))
	}
}
