package ufs_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestCorpusTripleIndirect(t *testing.T) {
	for _, name := range []string{"freebsd-ufs2-le-xattr", "freebsd-ufs2-be-bigdir"} {
		image := corpus(t, name)
		runs, indirect := image.Map(image.Lookup("sparse3"))
		if last := runs[len(runs)-1]; last.Logical != 549890424832 ||
			!bytes.Equal(image.Read(last.Extent), bytes.Repeat([]byte("x"), 32768)) {
			t.Errorf("%s: got %v below %v", name, runs, indirect)
		}
	}
}

func TestRuns(t *testing.T) {
	const block = 8192
	image, in := inodeOf(t, mkfs.Options{BlockSize: block}, func(fs *mkfs.FS) mkfs.Node {
		return fs.WriteFile("f", nil).WriteAt(make([]byte, 5*block+1), 12*block)
	})
	s := image.Super
	_, below, err := s.Direct(in, nil, nil)
	testenv.Must(t, err)
	self := uint64(below[0].Offset) / uint64(s.FragSize)
	run := func(first, fragment, length int64) ufs.Run {
		return ufs.Run{Logical: (12 + first) * block, Extent: ufs.Extent{Offset: fragment * 1024, Length: length}}
	}
	earlier := run(-1, 792, block)
	for name, c := range map[string]struct {
		pointers []uint64
		want     []ufs.Run
		err      error
	}{
		"merged and cut":   {[]uint64{800, 808, 816, 824, 832, 840, 848}, []ufs.Run{run(0, 800, 5*block+1)}, nil},
		"parted by a hole": {[]uint64{800, 0, 808}, []ufs.Run{run(0, 800, block), run(2, 808, block)}, nil},
		"past the size":    {[]uint64{0, 0, 0, 0, 0, 0, 1 << 60}, nil, nil},
		"outside":          {[]uint64{1 << 54, 800, 1<<64 - 8}, []ufs.Run{run(1, 800, block)}, ufs.ErrBadPointer},
		"across the end":   {[]uint64{uint64(s.Size)/1024 - 1}, nil, ufs.ErrBadPointer},
		"to itself":        {[]uint64{self}, nil, ufs.ErrBadPointer},
	} {
		raw := make([]byte, block)
		for i, p := range c.pointers {
			le.PutUint64(raw[8*i:], p)
		}
		runs, _, err := s.Expand(in, below[0], raw, []ufs.Run{earlier}, nil)
		if !errors.Is(err, c.err) || runs[0] != earlier || !slices.Equal(runs[1:], c.want) {
			t.Errorf("%s: got %v, %v", name, runs, err)
		}
	}
}
