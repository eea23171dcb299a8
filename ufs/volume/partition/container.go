package partition

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/warmdump/warmdump/ufs/display"
)

const qemuConvert = "qemu-img convert -O raw %s %s"

// containers lists the formats that wrap a raw image. Each command is a format string for the paths of
// the container and of the raw image to make.
var containers = []struct {
	at            int
	magic         string
	name, command string
}{
	{0, "QFI\xfb", "a qcow2 image", qemuConvert},
	{0, "KDMV", "a VMDK image", qemuConvert},
	{0, "# Disk DescriptorFile", "a VMDK descriptor", qemuConvert},
	{0, "conectix", "a VHD image", qemuConvert},
	{0, "vhdxfile", "a VHDX image", qemuConvert},
	{64, "\x7f\x10\xda\xbe", "a VDI image", qemuConvert},
	{0, "\x1f\x8b\x08", "a gzip file", "gzip -dc < %s > %s"},
	{0, "\xfd7zXZ\x00", "an xz file", "xz -dc < %s > %s"},
	{0, "\x28\xb5\x2f\xfd", "a zstd file", "zstd -dc < %s > %s"},
	{0, "BZh", "a bzip2 file", "bzip2 -dc < %s > %s"},
}

// describeContainer returns an error that says how to extract the raw image, or nil if head is of no known format.
func describeContainer(head []byte, path string) error {
	for _, c := range containers {
		if len(head) > c.at && bytes.HasPrefix(head[c.at:], []byte(c.magic)) {
			command := fmt.Sprintf(c.command, shellWord(path), shellWord("./"+filepath.Base(path)+".raw"))
			return fmt.Errorf("%s, not a raw image; make one with: %s", c.name, command)
		}
	}
	return nil
}

// shellWord quotes s for sh, in a form that is safe to print.
func shellWord(s string) string {
	if display.Text(s) == s {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	var word strings.Builder
	for _, b := range []byte(s) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&word, `\%03o`, b)
		} else {
			word.WriteByte(b)
		}
	}
	return "$'" + word.String() + "'"
}
