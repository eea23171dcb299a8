package ufs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// ReadSuperblock refuses a volume with one of these errors.
var (
	ErrNotUFS         = errors.New("not a UFS volume: no superblock found")
	ErrTruncated      = errors.New("the volume is cut short")
	ErrGeometry       = errors.New("impossible geometry in the superblock")
	ErrSuperblockHash = errors.New("the superblock fails its check-hash; run fsck")
)

// Superblock describes a volume. It is not changed after ReadSuperblock, and is safe for concurrent use.
type Superblock struct {
	Version                        int // Version is 1 for UFS1 and 2 for UFS2.
	Order                          binary.ByteOrder
	BlockSize, FragSize, InodeSize int
	Groups, InodesPerGroup         int
	Size                           int64     // Size is in bytes.
	LastWrite                      time.Time // LastWrite is the later of fs_time and fs_old_time.
	LastMount                      time.Time // LastMount is the last mount or fsck, or the epoch if none is stored.
	Clean                          bool      // Clean means that it was unmounted cleanly, and not written since.
	NeedsCheck                     bool      // NeedsCheck means that it was mounted while unclean, or was found inconsistent.
	SoftUpdates                    bool
	ID                             [2]uint32
	Label, MountPoint              string
	Offset                         int64  // Offset is where the superblock was found.
	Raw                            []byte // Raw is the superblock as it is on disk.

	codec
	layout
	hashes      uint32
	oldFormat   bool // Inodes and directories have the format from before 4.4BSD.
	journaled   bool
	inlineLimit int64 // A symlink that is shorter than this is stored in its inode.
	dirBlock    int
	quotaFiles  [2]Ino
}

const (
	magicUFS1      = 0x011954
	magicUFS2      = 0x19540119
	magicUFS2Attrs = 0x19012038 // NetBSD marks UFS2 with extended attributes in this way.
	magicQuota     = 0xb746915e

	placeUFS1        = 8192
	placeUFS2        = 65536
	placeAppleLabel  = 7168
	superblockFields = 1376
	superblockSpace  = 8192

	flagUnclean     = 0x001
	flagSoftUpdates = 0x002
	flagNeedsFsck   = 0x004
	flagJournal     = 0x008
	flagUpdated     = 0x080 // In fs_old_flags, this bit says that the fields added for UFS2 are valid.
	flagHashes      = 0x200
)

// ReadSuperblock finds and checks the superblock of the volume in r, which is size bytes long.
// One read covers the usual places. Backup superblocks are never used.
func ReadSuperblock(r io.ReaderAt, size int64) (*Superblock, error) {
	head, headErr := readUpTo(r, size, Extent{0, placeUFS2 + superblockSpace})
	read := func(e Extent) ([]byte, error) {
		// If the large read failed, read each place separately, since the bad sector may lie between them.
		if headErr != nil || e.Offset > placeUFS2 {
			return readUpTo(r, size, e)
		}
		return head[min(e.Offset, int64(len(head))):min(e.End(), int64(len(head)))], nil
	}
	for _, place := range []int64{placeUFS2, placeUFS1, 0, 262144} {
		raw, err := read(Extent{place, superblockSpace})
		if err != nil {
			return nil, fmt.Errorf("reading the superblock: %w", err)
		}
		s := recognise(raw, place)
		if s == nil {
			continue
		}
		if err := s.parse(size); err != nil {
			return nil, err
		}
		if s.Version == 1 {
			if label, err := read(Extent{placeAppleLabel, 1024}); err == nil {
				s.parseAppleLabel(label)
			}
		}
		return s, nil
	}
	return nil, ErrNotUFS
}

// readUpTo reads the part of e that lies below size.
func readUpTo(r io.ReaderAt, size int64, e Extent) ([]byte, error) {
	if e.Offset >= size {
		return nil, nil
	}
	buf := make([]byte, min(e.Length, size-e.Offset))
	n, err := r.ReadAt(buf, e.Offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}

// recognise returns nil unless raw is a primary superblock that belongs at place. A backup belongs elsewhere.
func recognise(raw []byte, place int64) *Superblock {
	if len(raw) < superblockFields {
		return nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		s := &Superblock{Order: order, codec: codec{big: order == binary.BigEndian}, Offset: place}
		switch magic := s.u32(raw, 1372); {
		case magic == magicUFS1 && place <= placeUFS1:
			s.Version, s.InodeSize = 1, 128
		case (magic == magicUFS2 || magic == magicUFS2Attrs) && s.i64(raw, 1000) == place: // This field is fs_sblockloc.
			s.Version, s.InodeSize = 2, 256
		default:
			continue
		}
		s.Raw = bytes.Clone(raw)
		return s
	}
	return nil
}

func (s *Superblock) parse(size int64) error {
	raw := s.Raw
	length := s.i32(raw, 104)
	if err := inRange("fs_sbsize", length, superblockFields, superblockSpace); err != nil {
		return err
	}
	if err := s.parseGeometry(); err != nil {
		return err
	}
	if s.Size > size || length > int64(len(raw)) {
		return fmt.Errorf("%w: it has %d of its %d bytes", ErrTruncated, size, s.Size)
	}
	s.Raw = raw[:length]
	s.parseState()
	if s.hashes&hashSuperblock != 0 && !s.hashMatches(s.Raw, 1304) {
		return ErrSuperblockHash
	}
	return s.parseFormat()
}

func (s *Superblock) parseState() {
	raw := s.Raw
	s.ID = [2]uint32{s.u32(raw, 144), s.u32(raw, 148)}
	s.Clean = raw[209] == 1
	s.MountPoint = cString(raw[212:680])
	written, mounted := int64(s.u32(raw, 32)), int64(0)
	flags := uint32(raw[211])
	if s.Version == 2 || flags&flagUpdated != 0 {
		s.Label = cString(raw[680:712])
		written, mounted = max(written, s.i64(raw, 1072)), s.i64(raw, 1208)
		flags = s.u32(raw, 1312)
		switch {
		case flags&0x7e000000 != 0: // The value is a date: OpenBSD stores fs_fscktime here, and its flags a word earlier.
			flags = s.u32(raw, 1308)
		case flags&flagHashes != 0:
			s.hashes = s.u32(raw, 1308)
		}
		if s.u32(raw, 904) == magicQuota {
			s.quotaFiles = [2]Ino{Ino(s.i64(raw, 912)), Ino(s.i64(raw, 920))}
		}
	}
	s.LastWrite, s.LastMount = time.Unix(written, 0), time.Unix(mounted, 0)
	s.NeedsCheck = flags&(flagUnclean|flagNeedsFsck) != 0
	s.SoftUpdates = flags&flagSoftUpdates != 0
	s.journaled = flags&flagJournal != 0
}

func (s *Superblock) parseFormat() error {
	const format44BSD = 2
	s.dirBlock = portableDirBlock
	if s.oldFormat = s.Version == 1 && s.i32(s.Raw, 1324) != format44BSD; s.oldFormat {
		return nil
	}
	s.inlineLimit = s.i32(s.Raw, 1320)
	return inRange("fs_maxsymlinklen", s.inlineLimit, 0, s.pointerSpace())
}

// parseAppleLabel detects a Darwin volume. Nothing but this label distinguishes one.
func (s *Superblock) parseAppleLabel(label []byte) {
	if len(label) == 1024 && string(label[:4]) == "LABL" {
		s.dirBlock = 1024
		s.Label = cString(label[18:530])
	}
}

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}
