package tape

import (
	"errors"

	"github.com/warmdump/warmdump/ufs"
)

// The Linux port of dump writes ext2/3/4 volumes in the old format, with these differences.
const (
	linuxCompressed   = 0x0080 // A header with this flag belongs to an archive of dump -z, -j or -y.
	linuxMetadataOnly = 0x0100 // A file with this flag was written by dump -m, without its contents.
	linuxAttributes   = 0x8000 // An inode with this flag holds the attributes of the previous file.

	atLinuxBlockKiB = atDate
	atLinuxWideRdev = atRdev + 4

	extBlockMagic = 0xea020000
	extInodeMagic = 0xea020001
)

// linuxFlags maps the flags of chattr(1) to those of chflags(2).
var linuxFlags = [...]struct{ ext, ufs uint32 }{
	{0x10, ufs.FlagSystemImmutable}, {0x20, ufs.FlagSystemAppend}, {0x40, ufs.FlagNoDump},
}

// LinuxFlags converts a File's flags to those of chattr(1). It also returns the flags that have no equivalent.
func LinuxFlags(flags uint32) (linux, rest uint32) {
	for _, flag := range linuxFlags {
		if flags&flag.ufs != 0 {
			linux, flags = linux|flag.ext, flags&^flag.ufs
		}
	}
	return linux, flags
}

// extNamespaces maps the numbers that ext stores in an attribute to the prefixes of its name.
var extNamespaces = map[byte]string{
	1: "user.", 2: "system.posix_acl_access", 3: "system.posix_acl_default", 4: "trusted.", 6: "security.", 7: "system.",
}

// fromLinux reports whether Linux's dump wrote a header. It stores its block size where a BSD has zero or the wide date.
func (h *Header) fromLinux(record []byte) bool {
	return h.UFS1 && h.Order.Uint32(record[atLinuxBlockKiB:]) != 0 &&
		uint32(h.Order.Uint64(record[atDate:])) != h.Order.Uint32(record[atOldDate:])
}

func (r *Reader) beginLinuxFile(f *File) error {
	switch {
	case r.h.Flags&linuxAttributes != 0:
		return errors.New("attributes without a file")
	case r.h.Flags&linuxMetadataOnly != 0:
		return errors.New("dumped without its contents, by dump -m")
	}
	f.Flags = 0
	for _, flag := range linuxFlags {
		if r.h.Attr.Flags&flag.ext != 0 {
			f.Flags |= flag.ufs
		}
	}
	if t := f.Mode.Type(); t == ufs.TypeChar || t == ufs.TypeBlock {
		dev := uint32(f.Rdev)
		if dev == 0 {
			dev = r.h.Order.Uint32(r.raw[atLinuxWideRdev:])
		}
		f.Rdev, f.Major, f.Minor = uint64(dev), dev>>8&0xfff, dev&0xff|dev>>12&0xfff00
	}
	return nil
}

func (r *Reader) readLinuxAttributes(ino ufs.Ino) (list []Attribute, err error) {
	for kept := 0; r.haveHeader && r.h.Kind == KindInode && r.h.Flags&linuxAttributes != 0 && r.h.Attr.Ino == ino; {
		var block []byte
		r.readData(func(data []byte) {
			if kept += len(data); kept <= maxAttributeArea {
				block = append(block, data...)
			}
		})
		more, ok := extAttributes(block)
		if list = append(list, more...); !ok {
			err = errors.New("damaged, or kept in an inode of their own")
		}
	}
	return list, err
}

// extAttributes parses an attribute block, or the attribute space of an inode.
func extAttributes(block []byte) (list []Attribute, ok bool) {
	const blockHeader, entryHeader = 32, 16
	if len(block) < blockHeader {
		return nil, false
	}
	var entries, values []byte
	switch le.Uint32(block) {
	case extBlockMagic:
		entries, values = block[blockHeader:], block
	case extInodeMagic:
		entries, values = block[4:], block[4:]
	default:
		return nil, false
	}
	for len(entries) >= 4 && le.Uint32(entries) != 0 {
		end := entryHeader + int(entries[0])
		if len(entries) < end {
			return list, false
		}
		at, valueIno, size := int(le.Uint16(entries[2:])), le.Uint32(entries[4:]), int(le.Uint32(entries[8:]))
		if valueIno != 0 || at+size > len(values) {
			return list, false
		}
		list = append(list, Attribute{extNamespaces[entries[1]] + string(entries[entryHeader:end]), values[at : at+size]})
		entries = entries[min((end+3)&^3, len(entries)):]
	}
	return list, true
}
