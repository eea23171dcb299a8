package volume

import (
	"cmp"
	"encoding/json"
	"math/bits"
	"slices"

	"github.com/warmdump/warmdump/ufs"
)

// witnessCount is how many inodes of each kind are remembered between runs.
const witnessCount = 48

// witness is an inode as it was last time.
type witness struct {
	Ino   ufs.Ino `json:"i"`
	Ctime int64   `json:"t"` // in nanoseconds
}

// state is what one run leaves in the cache for the next, as JSON.
type state struct {
	// Salt is mixed into every version, and DirSalt into those of directories.
	// A new one disowns the old records, whether or not they can be removed.
	Salt    uint64 `json:"salt"`
	DirSalt uint64 `json:"dir_salt"`
	// Image is the image file's identity, or 0.
	Image uint64 `json:"image"`
	// Stamp is that of the last run that read the large files.
	Stamp      uint64    `json:"stamp"`
	ID         [2]uint32 `json:"id"`
	LastWrite  int64     `json:"last_write"`
	LastMount  int64     `json:"last_mount"`
	Newest     int64     `json:"newest_ctime"`
	Clean      bool      `json:"clean"`
	NeedsCheck bool      `json:"needs_check"`
	Witnesses  []witness `json:"witnesses"`
}

func decodeState(data []byte) (state, bool) {
	var s state
	err := json.Unmarshal(data, &s)
	return s, err == nil
}

func (s state) encode() []byte {
	data, _ := json.Marshal(s) // numbers and booleans cannot fail
	return data
}

// survey is what the freshness rules need to know of the scan.
type survey struct {
	// digests has, by rank in InUse, the low half of each inode's digest.
	digests ufs.Column[uint32]
	ranks   ufs.Ranks
	// inodes is a fingerprint of all digests.
	inodes uint64
	// newestPrecise is the latest ctime that has nanoseconds, in seconds.
	newestPrecise int64
	anyLarge      bool

	// newest and sample are this run's witnesses: the latest changes, which a
	// rollback undoes, and a spread of precise ones, of which some will last.
	newest, sample shortlist
	// expected has last run's witnesses that the scan has yet to reach.
	expected            []witness
	survived, regressed bool
}

func (s *survey) see(in *ufs.Inode, digest uint64) {
	s.digests.Append(uint32(digest))
	s.inodes = mix(s.inodes^digest) + uint64(in.Ino)
	s.anyLarge = s.anyLarge || in.Size >= largeFile

	w := witness{Ino: in.Ino, Ctime: in.Ctime.Sec*1e9 + int64(in.Ctime.Nsec)}
	s.newest.offer(w, w.Ctime)
	if in.Ctime.Nsec != 0 {
		s.sample.offer(w, int64(mix(uint64(in.Ino))))
		s.newestPrecise = max(s.newestPrecise, in.Ctime.Sec)
	}
	for ; len(s.expected) > 0 && s.expected[0].Ino <= in.Ino; s.expected = s.expected[1:] {
		if was := s.expected[0]; was.Ino == in.Ino {
			s.survived = s.survived || was == w && in.Ctime.Nsec != 0
			s.regressed = s.regressed || w.Ctime < was.Ctime
		}
	}
}

func (s *survey) witnesses() []witness {
	var all []witness
	for _, c := range slices.Concat(s.newest.best(), s.sample.best()) {
		all = append(all, c.witness)
	}
	slices.SortFunc(all, func(a, b witness) int { return cmp.Compare(a.Ino, b.Ino) })
	return slices.Compact(all)
}

// scanned reports whether an inode had this digest in the scan.
func (s *survey) scanned(ino ufs.Ino, digest uint64) bool {
	rank, ok := s.ranks.Of(ino)
	return ok && s.digests.At(rank) == uint32(digest)
}

// mix spreads a number over all 64 bits.
func mix(x uint64) uint64 {
	high, low := bits.Mul64(x^0x2545f4914f6cdd1d, 0x9e3779b97f4a7c15)
	return high ^ low
}

// shortlist keeps the witnessCount witnesses with the highest scores.
type shortlist struct {
	candidates []candidate
	floor      int64
	full       bool
}

type candidate struct {
	witness
	score int64
}

func (l *shortlist) offer(w witness, score int64) {
	if l.full && score <= l.floor {
		return
	}
	if l.candidates = append(l.candidates, candidate{w, score}); len(l.candidates) == 16*witnessCount {
		l.floor, l.full = l.best()[witnessCount-1].score, true
	}
}

func (l *shortlist) best() []candidate {
	slices.SortFunc(l.candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	l.candidates = l.candidates[:min(len(l.candidates), witnessCount)]
	return l.candidates
}
