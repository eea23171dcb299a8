package volume_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

func TestRule7BadSectors(t *testing.T) {
	slowdisk := dumptest.BuildSlowdisk(t)
	v, _ := ordinary(t, mkfs.Options{BlockSize: 8192, Inodes: 4096})
	v.Group = 3
	far := v.Mkdir("far")
	for i := range 200 {
		far.WriteFile(fmt.Sprint(i), []byte("in one of two pages of inodes"))
	}
	v.Group = 2
	mapped := v.WriteFile("dir/mapped", noise(3, 40*8192))
	for _, name := range []string{"before", "gap", "after"} {
		v.WriteFile(name, noise(4, 8192))
	}
	sector := func(offset int64) ufs.Extent { return ufs.Extent{Offset: offset / 512 * 512, Length: 512} }
	data := func(path string) int64 {
		runs, _ := v.At(path).Map()
		return runs[0].Offset
	}
	gap := data("gap")
	v.Remove("gap")
	v.Advance(time.Hour)
	v.WriteFile("newest", nil)
	settle(v)
	_, indirect := mapped.Map()
	header := v.Super.GroupExtent(3)
	want := ufstest.ReadImage(t, v.Path)

	for name, c := range map[string]struct {
		bad     ufs.Extent
		damaged int
		says    string
		except  []string
	}{
		"in a bridged gap":     {bad: sector(gap + 4096)},
		"in data":              {sector(data("dir/a") + 1024), 1, "error: ./dir/a (inode", []string{"./dir/a"}},
		"in an indirect block": {sector(indirect[0].Offset), 1, "error: ./dir/mapped (inode", []string{"./dir/mapped"}},
		"in a directory":       {sector(data("others")), 1, "error: ./others (inode", []string{"./others"}},
		"in inodes":            {sector(far.At("1").InodeOffset()), 2, "error: ./far/1 (inode", []string{"./far/1", "./far/2"}},
		"in free inodes":       {bad: sector(far.At("199").InodeOffset() + 1024)},
		"in a group's header":  {bad: sector(header.End() - 1), says: "its header cannot be read"},
		"in a header and inodes": {
			ufs.Extent{Offset: header.Offset, Length: far.InodeOffset() + 512 - header.Offset}, 1, "error: ./far (inode", []string{"./far"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := dumptest.NewHost(t)
			failing, _ := slowdisk.Serve(t, v.Path, c.bad)
			r := h.Try(failing, 0).Loses(c.damaged).Says(c.says)
			if r.ReadErrors != c.damaged || c.says == "" && strings.Contains(r.Log, "WARNING") {
				t.Errorf("%d read errors:\n%s", r.ReadErrors, r.Log)
			}
			h.Record(r, 0)
			if _, problems := h.Salvages(want, c.except...); (problems != nil) != (c.damaged > 0) {
				t.Errorf("restore's verdict: %v", problems)
			}
			if name == "in data" {
				salvaged := noise(1, small)
				clear(salvaged[1024:1536])
				if !bytes.Equal(r.Files()[v.At("dir/a").Ino].Data, salvaged) {
					t.Error("more than the bad sector is lost")
				}
			}
			mended, _ := slowdisk.Serve(t, v.Path, ufs.Extent{})
			h.Dump(mended, 0).Loses(0).Warm(small)
			h.Restores(want)
		})
	}
}
