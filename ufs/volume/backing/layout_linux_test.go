package backing

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// fakeSysfs simulates stacks of devices that a test cannot build on a shared machine.
type fakeSysfs struct {
	*testing.T
	linuxLayout
	count uint32
}

func newFakeSysfs(t *testing.T) *fakeSysfs {
	dir := t.TempDir()
	return &fakeSysfs{T: t, linuxLayout: linuxLayout{sysBlock: dir, mounts: filepath.Join(dir, "mounts")}}
}

func (s *fakeSysfs) write(name string, value any) {
	path := filepath.Join(s.sysBlock, name)
	testenv.Must(s, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, fmt.Appendln(nil, value), 0o600))
}

func (s *fakeSysfs) device(name string, sectors int, members ...string) object {
	s.count++
	numbers := fmt.Sprint("240:", s.count)
	s.write(name+"/dev", numbers)
	s.write(name+"/size", sectors)
	slaves := filepath.Join(s.sysBlock, name, "slaves")
	testenv.Must(s, os.Symlink(name, filepath.Join(s.sysBlock, numbers)), os.Mkdir(slaves, 0o700))
	for _, member := range members {
		testenv.Must(s, os.Symlink(filepath.Join(s.sysBlock, member), filepath.Join(slaves, filepath.Base(member))))
	}
	return object{kind: blockDevice, device: unix.Mkdev(240, s.count)}
}

func (s *fakeSysfs) partition(name string, start, sectors int) object {
	s.write(name+"/start", start)
	return s.device(name, sectors)
}

func TestStacks(t *testing.T) {
	s := newFakeSysfs(t)
	sda, sdb := s.device("sda", 1000), s.device("sdb", 1000)
	sda1, sda2 := s.partition("sda/sda1", 10, 90), s.partition("sda/sda2", 100, 900)
	raid := s.device("md0", 800, "sda/sda2", "sdb")
	home, backup := s.device("dm-0", 400, "md0"), s.device("dm-1", 400, "md0")
	crypt := s.device("dm-2", 390, "dm-0")
	image := object{kind: regularFile, device: home.device, inode: 7}
	beside := object{kind: regularFile, device: home.device, inode: 8}
	tape := object{kind: charDevice, device: sda.device}

	for name, c := range map[string]struct {
		output, source object
		want           bool
	}{
		"a volume over its disk":             {home, sda, true},
		"a disk under its volume":            {sda, home, true},
		"the mirror's other half":            {sdb, crypt, true},
		"an array over its member":           {raid, sda2, true},
		"a layer over the volume":            {crypt, home, true},
		"the disk under an image":            {sda2, image, true},
		"two logical volumes":                {backup, home, false},
		"another partition":                  {sda1, home, false},
		"a volume on another partition":      {home, sda1, false},
		"a volume beside an image's":         {backup, image, false},
		"a file beside an image":             {beside, image, false},
		"a file on the source":               {beside, home, false},
		"a tape with the number of the disk": {tape, sda, false},
	} {
		if got := overlaps(s, c.output, c.source); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestLoopThatCannotBeAsked(t *testing.T) {
	s := newFakeSysfs(t)
	loop := s.device("absent-loop", 8)
	s.write("image", "")
	s.write("absent-loop/loop/offset", 512)
	s.write("absent-loop/loop/backing_file", filepath.Join(s.sysBlock, "image"))
	image, _ := objectAt(filepath.Join(s.sysBlock, "image"))
	if !overlaps(s, image, loop) {
		t.Error("the path in sysfs was not used")
	}
}

func TestBtrfsDevice(t *testing.T) {
	s := newFakeSysfs(t)
	s.write("my disk/image", "")
	s.write("mounts", os.DevNull+" "+s.sysBlock+`/my\040disk btrfs rw 0 0`)
	image, _ := objectAt(filepath.Join(s.sysBlock, "my disk/image"))
	if want, _ := objectAt(os.DevNull); s.deviceOf(image) != want {
		t.Errorf("got %+v, want the device that the mount names", s.deviceOf(image))
	}
}
