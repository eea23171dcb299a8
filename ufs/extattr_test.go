package ufs_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

func TestCorpusAttributes(t *testing.T) {
	image := corpus(t, "freebsd-ufs2-le-xattr")
	many := image.Attrs(image.Lookup("xattrs2"))
	for i, a := range many {
		if a.HostName() != fmt.Sprint("user.attr", i+1) || string(a.Value) != fmt.Sprint("value", i+1) {
			t.Fatalf("attribute %d: %s=%q", i+1, a.HostName(), a.Value)
		}
	}
	big := image.Attrs(image.Lookup("xattrs3"))
	if len(many) != 2297 || len(big) != 1 || string(big[0].Value) != string(image.Contents(image.Lookup("file3"))[:63999]) {
		t.Errorf("got %d and %d attributes", len(many), len(big))
	}
	image = corpus(t, "freebsd-ufs2-le-acl")
	if acl := image.Attrs(image.Lookup("acls")); len(acl) != 1 || acl[0].HostName() != "system.posix1e.acl_access" {
		t.Errorf("got %v", acl)
	}
}

const attrRecord = "\x10\x00\x00\x00\x01\x06\x01nvv\x00\x00\x00\x00\x00\x00"

func TestDamagedAttributes(t *testing.T) {
	for tail, want := range map[string]string{
		attrRecord:                   "n=vv n=vv",
		strings.Repeat("\x00", 16):   "n=vv",
		attrRecord[:5]:               "n=vv !",
		attrRecord[:15]:              "n=vv !",
		"\x04" + attrRecord[1:]:      "n=vv !",
		attrRecord[:6] + "\xffn1234": "n=vv !",
	} {
		var got []string
		for a, err := range ufs.ExtAttrs(le, []byte(attrRecord+tail)) {
			if errors.Is(err, ufs.ErrBadAttr) {
				got = append(got, "!")
			} else {
				got = append(got, a.Name+"="+string(a.Value))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %v, want %s", tail, got, want)
		}
	}
}

func TestAttributesWithoutABlock(t *testing.T) {
	image, in := inodeOf(t, mkfs.Options{}, func(fs *mkfs.FS) mkfs.Node {
		return smallFile(fs).SetAttrs(ufs.ExtAttr{Name: "n"}).Edit(func(a *ufs.Attr) { a.ExtSize = 40000 })
	})
	if extents, err := image.Super.AttrExtents(in, nil); len(extents) != 0 || !errors.Is(err, ufs.ErrBadPointer) {
		t.Errorf("got %v, %v", extents, err)
	}
}
