package backing

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseGeom(t *testing.T) {
	got := parseGeom(`0 DISK ada0 9000 512 hd 16 sc 63
1 PART ada0p1 4000 512 i 1 o 1024 ty freebsd-ufs xs GPT xt 516e7cb6-6ecf-11d6-8ff8-00022d09712b
2 LABEL gpt/my root 4000 512 i 0 o 0
1 PART ada0p2 2048 512 i 2 o 5120 ty freebsd-ufs xs GPT xt 516e7cb6-6ecf-11d6-8ff8-00022d09712b
2 MIRROR mirror/m 1536 512(null)<Genid>0</Genid>
(null)<State>COMPLETE</State>
3 LABEL ufs/var 1536 512 i 0 o 0
9 LABEL orphan 512 512 i 0 o 0
0 MD md0 8192 512 u 0 s 512 f 0 fs 0 l 8192 t vnode file /my images/a 1 2.img label 
0 MD md1 8192 512 u 1 s 512 f 0 fs 0 l 8192 t swap label 
`)
	want := []geomLink{
		{upper: "/dev/ada0p1", lower: "/dev/ada0", offset: 1024, length: 4000},
		{upper: "/dev/gpt/my root", lower: "/dev/ada0p1", length: 4000},
		{upper: "/dev/ada0p2", lower: "/dev/ada0", offset: 5120, length: 2048},
		{upper: "/dev/mirror/m", lower: "/dev/ada0p2", length: 2048, scattered: true},
		{upper: "/dev/ufs/var", lower: "/dev/mirror/m", length: 1536},
		{upper: "/dev/md0", lower: "/my images/a 1 2.img", length: 8192},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(geomLink{})); diff != "" {
		t.Error(diff)
	}
}

func TestParseMDFiles(t *testing.T) {
	got := parseMDFiles(`<config>
	<unit>0</unit>
	<sectorsize>512</sectorsize>
	<length>8192</length>
</config><config>
	<unit>12</unit>
	<sectorsize>512</sectorsize>
	<fwheads>0</fwheads>
	<ident>MD-DEV91-INO4711</ident>
</config><config>
	<unit>2</unit>
	<ident>MD-DEV12345678901234567890-INO4</ident>
</config>`)
	want := map[string]object{"/dev/md12": {kind: regularFile, device: 91, inode: 4711}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(object{})); diff != "" {
		t.Error(diff)
	}
}
