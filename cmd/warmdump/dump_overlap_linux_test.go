package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// overlapRig is a directory with an image that holds a volume, followed by free space of the same size.
type overlapRig struct {
	*testing.T
	dir, image string
	volume     []byte
	size       string // size is the volume's size, as an argument for losetup.
}

func newOverlapRig(t *testing.T) *overlapRig {
	r := &overlapRig{T: t, dir: t.TempDir()}
	r.image = r.path("v.img")
	testenv.Must(t, makeVolume(r.image, mkfs.Options{}, false))
	r.volume = testenv.ReadFile(t, r.image)
	r.size = strconv.Itoa(len(r.volume))
	testenv.Must(t, os.Truncate(r.image, 2*int64(len(r.volume))))
	return r
}

func (r *overlapRig) path(name string) string { return filepath.Join(r.dir, name) }

// loop attaches a loop device that can be written.
func (r *overlapRig) loop(args ...string) string { return testenv.Loop(r, args...) }

// node makes a private node for a block device, because a container gets no nodes for partitions.
func (r *overlapRig) node(device string) string {
	r.Helper()
	numbers := testenv.ReadFile(r, "/sys/class/block/"+filepath.Base(device)+"/dev")
	var major, minor uint32
	_, err := fmt.Sscanf(string(numbers), "%d:%d", &major, &minor)
	testenv.Must(r, err)
	path := r.path(filepath.Base(device))
	if err = unix.Mknod(path, unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor))); err == nil {
		var f *os.File
		if f, err = os.Open(path); err == nil {
			f.Close()
		}
	}
	if err != nil {
		r.Skipf("needs device nodes in the temporary directory: %v", err)
	}
	return path
}

// halves makes one partition for the volume, and one for the free space after it.
func (r *overlapRig) halves(disk string) (first, second string) {
	r.Helper()
	addpart, sectors := testenv.Tool(r, "addpart"), strconv.Itoa(len(r.volume)/512)
	succeed(r, exec.Command(addpart, disk, "1", "0", sectors))
	succeed(r, exec.Command(addpart, disk, "2", sectors, sectors))
	return r.node(disk + "p1"), r.node(disk + "p2")
}

func (r *overlapRig) dump(output, source string, flags ...string) *exec.Cmd {
	return warmdump(r, r.dir, append([]string{"dump", "-0a", "--no-cache", "-f", output, source}, flags...)...)
}

func (r *overlapRig) checkVolume(cmd *exec.Cmd) {
	r.Helper()
	if !bytes.HasPrefix(testenv.ReadFile(r, r.image), r.volume) {
		r.Fatalf("%v wrote the source", cmd.Args)
	}
}

func (r *overlapRig) refused(cmd *exec.Cmd) {
	r.Helper()
	var log strings.Builder
	cmd.Stderr = &log
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitAborted || !strings.Contains(log.String(), ": the output is the source") {
		r.Errorf("%v: %v\n%s", cmd.Args, err, &log)
	}
	r.checkVolume(cmd)
}

// overlap checks that neither a nor b can be dumped to the other, however the output is given.
func (r *overlapRig) overlap(a, b string) {
	r.Helper()
	for _, pair := range [][2]string{{a, b}, {b, a}} {
		output, source := pair[0], pair[1]
		r.refused(r.dump(output, source))
		r.refused(r.dump("first,"+output, source))
		stdout, err := os.OpenFile(output, os.O_WRONLY, 0)
		testenv.Must(r, err)
		cmd := r.dump("-", source)
		cmd.Stdout = stdout
		r.refused(cmd)
		testenv.Must(r, stdout.Close())
	}
}

func (r *overlapRig) allowed(cmd *exec.Cmd) {
	r.Helper()
	succeed(r, cmd)
	r.checkVolume(cmd)
}

func TestOutputOverLoopDevice(t *testing.T) {
	r := newOverlapRig(t)
	loop := r.loop(r.image)
	r.overlap(loop, r.image)
	r.overlap(loop, r.loop(r.image))
	r.overlap(r.loop(loop), r.image)
	r.allowed(r.dump(os.DevNull, loop))
	r.overlap(r.node(loop), r.image)
}

func TestOutputOverRenamedBackingFile(t *testing.T) {
	r := newOverlapRig(t)
	loop, old := r.loop(r.image), r.image
	r.image = r.path("link.img")
	testenv.Must(t, os.Link(old, r.image), os.Remove(old))
	r.overlap(loop, r.image)
	testenv.Must(t, os.WriteFile(old, nil, 0o600))
	r.allowed(r.dump(old, loop))
}

func TestOutputOverLoopRange(t *testing.T) {
	r := newOverlapRig(t)
	volume, room := r.loop("--sizelimit", r.size, r.image), r.loop("--offset", r.size, r.image)
	r.allowed(r.dump(room, volume))
	r.refused(r.dump(room, r.image))
	r.refused(r.dump(r.loop("--offset", strconv.Itoa(len(r.volume)-512), r.image), volume))
}

func TestOutputOverPartition(t *testing.T) {
	r := newOverlapRig(t)
	disk := r.loop("--partscan", r.image)
	volume, room := r.halves(disk)
	r.overlap(volume, disk)
	r.overlap(volume, r.image)
	r.refused(r.dump(room, disk))
	r.allowed(r.dump(room, volume))
	r.allowed(r.dump(r.loop(room), volume))
}

func TestOutputOverSourcesFileSystem(t *testing.T) {
	r := newOverlapRig(t)
	outer, point := r.path("outer.img"), r.path("mnt")
	testenv.Must(t, os.WriteFile(outer, nil, 0o600), os.Truncate(outer, 2*int64(len(r.volume))+16<<20))
	disk := r.loop(outer)
	succeed(t, exec.Command(testenv.Tool(t, "mkfs.ext4"), "-q", disk))
	testenv.Must(t, os.Mkdir(point, 0o700))
	if err := unix.Mount(disk, point, "ext4", 0, ""); err != nil {
		t.Skipf("needs to mount ext4: %v", err)
	}
	t.Cleanup(func() { testenv.Must(t, unix.Unmount(point, unix.MNT_DETACH)) })
	r.image = filepath.Join(point, "v.img")
	testenv.Must(t, os.WriteFile(r.image, r.volume, 0o600))

	for _, output := range []string{disk, outer, r.loop(outer)} {
		r.refused(r.dump(output, r.image))
	}
	for range 2 { // The first dump creates the file, and the second replaces it.
		r.allowed(r.dump("mnt/beside", r.image))
	}
	r.allowed(r.dump(r.loop(filepath.Join(point, "beside")), r.image))
}

func TestOutputOverLiveDeviceOfSnapshot(t *testing.T) {
	r := newOverlapRig(t)
	testenv.Must(t, os.MkdirAll(r.path("mnt/.snap"), 0o700), os.Mkdir(r.path("bin"), 0o700))
	testenv.Must(t, os.WriteFile(r.path("bin/mksnap_ffs"), []byte("#!/bin/sh\ncp v.img \"$2\"\n"), 0o700))
	testenv.Must(t, os.WriteFile(r.path("fstab"), []byte(r.image+" "+r.path("mnt")+" ufs rw 1 1\n"), 0o600))
	t.Setenv("WARMDUMP_MTAB", r.path("fstab"))
	r.allowed(r.dump("mnt/out", r.path("mnt"), "-L"))
	r.refused(r.dump(r.image, r.path("mnt"), "-L"))
	r.refused(r.dump(r.loop(r.image), r.path("mnt"), "-L"))
}
