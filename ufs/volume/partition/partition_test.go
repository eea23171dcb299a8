package partition

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

const mib = 1 << 20

// withVolumes returns a disk of 16 MiB with a volume at each offset, labelled
// by the offset in MiB.
func withVolumes(t testing.TB, offsets ...int64) []byte {
	disk := make([]byte, 16*mib)
	for _, offset := range offsets {
		copy(disk[offset:], volumeImage(t, fmt.Sprint("vol", offset/mib)))
	}
	return disk
}

func find(disk []byte, choice string) (Volume, error) {
	return Find(bytes.NewReader(disk), int64(len(disk)), "/disk.img", choice)
}

// wantVolumes compares the volumes found with a map from ID to offset.
func wantVolumes(t *testing.T, disk []byte, want map[string]int64) {
	t.Helper()
	got := map[string]int64{}
	for _, v := range newDisk(bytes.NewReader(disk), int64(len(disk))).volumes() {
		if got[v.ID] = v.Offset; v.err != nil {
			t.Errorf("%s: %v", v.ID, v.err)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got error %q, want one line with %q", err, part)
		}
	}
}

// A slot is a partition in a table. Its numbers are in bytes.
type slot struct {
	kind           byte
	offset, length int64
}

func putMBR(record []byte, sector int64, slots ...slot) {
	for i, s := range slots {
		raw := record[446+16*i:]
		raw[4] = s.kind
		binary.LittleEndian.PutUint32(raw[8:], uint32(s.offset/sector))
		binary.LittleEndian.PutUint32(raw[12:], uint32(s.length/sector))
	}
	record[510], record[511] = 0x55, 0xaa
}

func putLabel(raw []byte, order binary.ByteOrder, sector int64, slots ...slot) {
	order.PutUint32(raw, labelMagic)
	order.PutUint32(raw[40:], uint32(sector))
	order.PutUint32(raw[132:], labelMagic)
	order.PutUint16(raw[138:], uint16(len(slots)))
	for i, s := range slots {
		order.PutUint32(raw[148+16*i:], uint32(s.length/sector))
		order.PutUint32(raw[152+16*i:], uint32(s.offset/sector))
		raw[160+16*i] = s.kind
	}
}

// fdisk writes the table with util-linux, as an independent check of how this package reads the formats.
func fdisk(t *testing.T, disk []byte, sector int, script string) []byte {
	t.Helper()
	path, scriptPath := filepath.Join(t.TempDir(), "disk"), filepath.Join(t.TempDir(), "script")
	testenv.Must(t, os.WriteFile(path, disk, 0o600), os.WriteFile(scriptPath, []byte(script), 0o600))
	command := exec.Command(testenv.Tool(t, "fdisk"), "--wipe", "never", "--wipe-partitions", "never", "-b", fmt.Sprint(sector), path)
	command.Stdin = strings.NewReader("I\n" + scriptPath + "\nw\n")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("fdisk: %v: %s", err, output)
	}
	return testenv.ReadFile(t, path)
}

func gptScript(sector int) string {
	per := mib / sector
	return fmt.Sprintf("label: gpt\nstart=%d,size=%d,name=boot\nstart=%d,size=%d,name=rootfs\nstart=%d,size=%d,name=2\n", per, per, 2*per, 4*per, 6*per, 8*per)
}

func TestGPT(t *testing.T) {
	for _, sector := range []int{512, 4096} {
		disk := fdisk(t, withVolumes(t, 2*mib, 6*mib), sector, gptScript(sector))
		want := map[string]int64{"2": 2 * mib, "3": 6 * mib}
		wantVolumes(t, disk, want)
		for _, choice := range []string{"2", "rootfs", "vol2"} {
			if v, err := find(disk, choice); err != nil || v.ID != "2" || v.Length != 4*mib || v.Super.Label != "vol2" {
				t.Errorf("%s: got %+v, %v", choice, v, err)
			}
		}
		_, err := find(disk, "")
		wantError(t, err, "/disk.img", "--partition", "2 (4.0 MiB, label rootfs", "3 (8.0 MiB")
		_, err = find(disk, "boot")
		wantError(t, err, `no UFS volume in partition "boot"`, "rootfs")

		disk[2*sector+128+32] ^= 1 // The backup table must now be used.
		wantVolumes(t, disk, want)
	}
}

func TestExtendedPartitions(t *testing.T) {
	for _, sector := range []int{512, 4096} {
		per := mib / sector
		script := fmt.Sprintf("label: dos\nstart=%d,size=%d\nstart=%d,size=%d,type=5\nstart=%d,size=%d\nstart=%d,size=%d\nstart=%d,size=%d\n",
			per, 2*per, 3*per, 13*per, 4*per, 2*per, 7*per, per, 9*per, 2*per)
		disk := fdisk(t, withVolumes(t, mib, 4*mib, 9*mib), sector, script)
		wantVolumes(t, disk, map[string]int64{"1": mib, "5": 4 * mib, "7": 9 * mib})
	}
}

func TestExtendedPartitionThatLoops(t *testing.T) {
	disk := withVolumes(t, 2*mib)
	putMBR(disk, 512, slot{5, mib, 8 * mib})
	putMBR(disk[mib:], 512, slot{0xa5, mib, 2 * mib}, slot{5, 0, mib})
	wantVolumes(t, disk, map[string]int64{"5": 2 * mib})
}

func TestDisklabelInSlice(t *testing.T) {
	const ffs, start, length = 7, 2 * mib, 14 * mib
	for name, c := range map[string]struct {
		kind   byte
		origin int64
		raw    slot
	}{
		"FreeBSD, relative": {0xa5, start, slot{0, 0, length}},
		"FreeBSD, absolute": {0xa5, 0, slot{0, start, length}},
		"NetBSD on x86":     {0xa9, 0, slot{0, start, length}},
		"NetBSD elsewhere":  {0xa9, 0, slot{0, 0, 16 * mib}},
		"OpenBSD":           {0xa6, 0, slot{0, 0, 16 * mib}},
		"OpenBSD, grown":    {0xa6, 0, slot{0, 0, 12 * mib}},
	} {
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			for _, sector := range sectorSizes {
				t.Run(fmt.Sprint(name, order, sector), func(t *testing.T) {
					disk := withVolumes(t, 2*mib, 4*mib, 8*mib) // The volume at 4 MiB is a leftover in the swap partition.
					putMBR(disk, sector, slot{c.kind, start, length})
					putLabel(disk[start+sector:], order, sector,
						slot{ffs, 2*mib - c.origin, 2 * mib}, slot{typeSwap, 4*mib - c.origin, 2 * mib}, c.raw, slot{}, slot{ffs, 8*mib - c.origin, 2 * mib})
					wantVolumes(t, disk, map[string]int64{"1a": 2 * mib, "1e": 8 * mib})
					for choice, want := range map[string]string{"1e": "1e", "e": "1e", "vol8": "1e", "a": "1a"} {
						if v, err := find(disk, choice); err != nil || v.ID != want {
							t.Errorf("%s: got %q, %v", choice, v.ID, err)
						}
					}
					_, err := find(disk, "1")
					wantError(t, err, "2 UFS volumes")
				})
			}
		}
	}
}

func TestDisklabelInGPT(t *testing.T) {
	disk := fdisk(t, withVolumes(t, 8*mib), 512, gptScript(512))
	putLabel(disk[6*mib+512:], binary.LittleEndian, 512, slot{7, 2 * mib, 2 * mib}, slot{}, slot{0, 0, 8 * mib})
	wantVolumes(t, disk, map[string]int64{"3a": 8 * mib})

	disk = fdisk(t, withVolumes(t, 8*mib), 512, "label: gpt\nstart=12288,size=16384,type=824CC7A0-36A8-11E3-890A-952519AD3F61\n")
	putLabel(disk[6*mib+512:], binary.LittleEndian, 512, slot{7, 8 * mib, 2 * mib}, slot{}, slot{0, 0, 10 * mib})
	wantVolumes(t, disk, map[string]int64{"1a": 8 * mib})
}

func TestOpenBSDOffsetsPass32Bits(t *testing.T) {
	raw := make([]byte, bootArea)
	putLabel(raw, binary.LittleEndian, 512, slot{7, 512, 1024})
	raw[148+8], raw[148+10] = 1, 2
	if got := parseLabel32(raw, binary.LittleEndian)[0]; got.offset != 512 {
		t.Errorf("a fragment size was taken for an offset: %+v", got)
	}
	raw[114] = 1
	if got := parseLabel32(raw, binary.LittleEndian)[0]; got.offset != 512<<32+512 || got.length != 1024<<32+1024 {
		t.Errorf("got %+v", got)
	}
}

func TestTableInBootArea(t *testing.T) {
	label := func(disk []byte, at int) []byte {
		putLabel(disk[at:], binary.BigEndian, 512, slot{7, 0, 2 * mib}, slot{}, slot{0, 0, 16 * mib}, slot{7, 4 * mib, 2 * mib})
		return disk
	}
	for _, at := range labelOffsets {
		wantVolumes(t, label(withVolumes(t, 0, 4*mib), at), map[string]int64{"a": 0, "d": 4 * mib})
	}
	wantVolumes(t, label(withVolumes(t, 0), 512), map[string]int64{WholeDisk: 0})
	wantVolumes(t, label(withVolumes(t, 0, 4*mib), 512)[:2*mib], map[string]int64{WholeDisk: 0})
	if v, err := find(label(withVolumes(t, 0), 512), "a"); err != nil || v.ID != WholeDisk {
		t.Errorf("got %q, %v", v.ID, err)
	}

	reused := withVolumes(t, 0, 4*mib)
	putMBR(reused, 512, slot{0xa5, 4 * mib, 2 * mib})
	wantVolumes(t, reused, map[string]int64{WholeDisk: 0, "1": 4 * mib})
}

func TestDamagedVolumeIsNotPassedOver(t *testing.T) {
	disk := withVolumes(t, mib, 4*mib)[:4*mib+mib/2]
	putMBR(disk, 512, slot{0xa5, mib, 2 * mib}, slot{0xa5, 4 * mib, 2 * mib})
	_, err := find(disk, "")
	wantError(t, err, "2 UFS volumes", "damaged")
	if _, err := find(disk, "2"); !errors.Is(err, ufs.ErrTruncated) {
		t.Errorf("got %v", err)
	}
}

func corpus(t *testing.T, name string) []byte { return testenv.ReadFile(t, ufstest.Corpus(t, name)) }

func TestCorpus(t *testing.T) {
	disk := corpus(t, "freebsd-ufs1-mbr-disklabel")
	wantVolumes(t, disk, map[string]int64{"1a": 17 * 512, "1e": 6163 * 512, "1f": 10259 * 512})
	_, err := find(disk, "")
	wantError(t, err, "1e (2.0 MiB, last on /mnt/usr)")

	_, err = find(corpus(t, "label-mbr-bsd"), "")
	wantError(t, err, "nor in any partition")

	// The image lacks its backup GPT, so it is safe to extend. Its partitions are too small to hold a volume.
	disk = append(corpus(t, "label-gpt-disklabel64"), make([]byte, mib)...)
	got := map[string]int64{}
	for _, e := range newDisk(bytes.NewReader(disk), int64(len(disk))).tables()[0] {
		got[e.id] = e.offset
	}
	if diff := cmp.Diff(map[string]int64{"1": mib, "2": 2 * mib, "2a": 3 * mib, "2b": 3*mib + 4096, "2e": 3*mib + 8192}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBareVolume(t *testing.T) {
	disk := withVolumes(t, 0)
	r := &ufstest.BadDisk{ReaderAt: bytes.NewReader(disk), Bad: -1}
	if v, err := Find(r, int64(len(disk)), "disk", ""); err != nil || v.ID != WholeDisk || r.Reads != 1 {
		t.Errorf("got %q, %v in %d reads", v.ID, err, r.Reads)
	}
	for _, r.Bad = range []int64{0, 200 << 10} {
		if _, err := Find(r, int64(len(disk)), "disk", ""); err != nil {
			t.Errorf("with a bad sector at %d: %v", r.Bad, err)
		}
	}
	r.Bad = 64 << 10
	if _, err := Find(r, int64(len(disk)), "disk", ""); !errors.Is(err, syscall.EIO) {
		t.Errorf("with an unreadable superblock: %v", err)
	}
	_, err := find(disk, "2")
	wantError(t, err, "bare volume")
	if _, err := find(nil, ""); !errors.Is(err, ufs.ErrNotUFS) {
		t.Errorf("an empty file: %v", err)
	}
}

// TestContainers makes each format with its own tool, and runs the command that the error offers.
func TestContainers(t *testing.T) {
	for want, pack := range map[string]string{
		"qcow2": "qemu-img convert -O qcow2 plain packed", "VMDK": "qemu-img convert -O vmdk plain packed",
		"a VHD image": "qemu-img convert -O vpc plain packed", "VHDX": "qemu-img convert -O vhdx plain packed",
		"VDI":  "qemu-img convert -O vdi plain packed",
		"gzip": "gzip <plain >packed", "zstd": "zstd <plain >packed",
	} {
		t.Run(want, func(t *testing.T) {
			testenv.Tool(t, strings.Fields(pack)[0])
			dir := t.TempDir()
			sh := func(script string) {
				command := exec.Command("sh", "-c", script)
				command.Dir = dir
				if output, err := command.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v: %s", script, err, output)
				}
			}
			open := func(path string) error {
				disk := testenv.ReadFile(t, path)
				_, err := Find(bytes.NewReader(disk), int64(len(disk)), path, "")
				return err
			}
			path := filepath.Join(dir, "-it's a $HOME")
			testenv.Must(t, os.WriteFile(filepath.Join(dir, "plain"), volumeImage(t, "inner"), 0o600))
			sh(pack)
			testenv.Must(t, os.Rename(filepath.Join(dir, "packed"), path))
			err := open(path)
			wantError(t, err, want, "not a raw image")
			_, command, _ := strings.Cut(fmt.Sprint(err), "make one with: ")
			sh(command)
			if err := open(path + ".raw"); err != nil {
				t.Error(err)
			}
		})
	}
	for head, want := range map[string]string{"\xfd7zXZ\x00\x00": "xz -dc", "BZh91AY": "bzip2 -dc"} {
		_, err := Find(strings.NewReader(head), int64(len(head)), "/a\nb'", "")
		wantError(t, err, want+` < $'/a\012b\047'`)
	}
}

// FuzzTables puts its input where the first table and a slice's label lie.
func FuzzTables(f *testing.F) {
	seed := make([]byte, 1024)
	putMBR(seed, 512, slot{0xa5, bootArea, bootArea}, slot{5, bootArea, bootArea}, slot{mbrProtective, 512, bootArea})
	f.Add(bytes.Clone(seed))
	putLabel(seed[512:], binary.LittleEndian, 512, slot{7, 0, 512}, slot{}, slot{0, 512, 512})
	f.Add(bytes.Clone(seed))
	binary.BigEndian.PutUint32(seed[512:], label64Magic)
	seed[527] = 4
	f.Add(bytes.Clone(seed))
	copy(seed[512:], "EFI PART\x00\x00\x01\x00\x5c\x00\x00\x00")
	f.Add(seed)
	f.Fuzz(func(t *testing.T, table []byte) {
		disk := make([]byte, 4*bootArea)
		copy(disk, table)
		copy(disk[bootArea:], table)
		if v, err := find(disk, ""); err == nil && (v.Offset < 0 || v.Offset+v.Length > int64(len(disk))) {
			t.Errorf("a volume outside the disk: %+v", v)
		}
	})
}

func volumeImage(t testing.TB, label string) []byte {
	return testenv.ReadFile(t, mkfs.New(t, mkfs.Options{Size: 1 << 20, Groups: 1, Label: label}).Path)
}
