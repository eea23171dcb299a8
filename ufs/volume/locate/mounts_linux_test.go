package locate

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMountinfo(t *testing.T) {
	h := newHost(t)
	h.must(os.MkdirAll("loop3/loop", 0o700), os.Mkdir("loop3/loop3p2", 0o700), os.Symlink("loop3/loop3p2", "259:1"))
	h.write("loop3/loop3p2/start", "2048\n")
	h.write("loop3/loop/offset", "4096\n")
	h.write("loop3/loop/backing_file", h.image+"\n")
	got := parseMountinfo(`20 1 254:0 / / rw,relatime shared:1 - ext4 /dev/vda ro
21 20 259:1 /sub /my\040usr ro - ufs /dev/loop3p2 rw,ufstype=ufs2
22 20 0:9 / /tmp rw - tmpfs  rw
`, h.dir)
	want := []mount{
		{device: "/dev/vda", point: "/", kind: "ext4", readOnly: true},
		{device: "/dev/loop3p2", point: "/my usr", kind: "ufs", subtree: true, beneath: []place{{"/dev/loop3", 1 << 20}, {h.image, 1<<20 + 4096}}},
		{point: "/tmp", kind: "tmpfs"},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(mount{}, place{})); diff != "" {
		t.Fatal(diff)
	}
	if !got[1].startsAt(place{"vol.img", 1<<20 + 4096}) || got[1].startsAt(place{"vol.img", 0}) {
		t.Error("the mount should show that partition of the image, and no other")
	}
}

func TestSystemMounts(t *testing.T) {
	mounts, err := systemMounts()
	if m, ok := mountHolding("/proc/self", mounts); err != nil || !ok || m.kind != "proc" {
		t.Errorf("got %+v, %v", m, err)
	}
}
