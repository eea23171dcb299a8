package volume

import "github.com/warmdump/warmdump/ufs"

// tally holds directories against the inodes' link counts and types. It keeps
// one weighted sum, not a count for each inode.
type tally struct {
	want uint64
	// exempt has the kernel's own files, some of which have a link but no name.
	exempt map[ufs.Ino]bool
}

func (t *tally) expect(s *ufs.Superblock, in *ufs.Inode) {
	if !s.Volatile(in) {
		t.want += uint64(in.Links) * weight(s, in.Ino, in.Mode.EntryType())
		return
	}
	if t.exempt == nil {
		t.exempt = map[ufs.Ino]bool{}
	}
	t.exempt[in.Ino] = true
}

// sum returns a directory's share of want. A damaged entry spoils it.
func (t *tally) sum(s *ufs.Superblock, data []byte) (sum uint64) {
	for e, err := range s.DirFormat().Entries(data) {
		if err != nil {
			sum++
		} else if e.Ino != ufs.WhiteoutIno && !t.exempt[e.Ino] {
			sum += weight(s, e.Ino, e.Type)
		}
	}
	return sum
}

func weight(s *ufs.Superblock, ino ufs.Ino, entryType uint8) uint64 {
	if s.DirFormat().Old {
		entryType = 0
	}
	return mix(uint64(ino)<<8 | uint64(entryType))
}
