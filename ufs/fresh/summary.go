package fresh

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/warmdump/warmdump/ufs"
)

// samplesPerKind is how many of the newest inodes, and how many scattered ones, are saved for the next run.
const samplesPerKind = 48

// Summary is what the rules need to know of a volume's inodes.
type Summary struct {
	// Fingerprint is a hash of the digests of all inodes.
	Fingerprint uint64
	// NewestChange is the latest ctime.
	NewestChange ufs.Time
	// NewestPreciseChange is the latest ctime that has nanoseconds, in seconds.
	NewestPreciseChange int64
	// AnyLarge says that some file has at least the size LargeFile.
	AnyLarge bool
	// Samples are the inodes that the next run will look at again, by rising number. They are the
	// newest, whose changes a rollback would undo, and some that are picked by a hash of their numbers
	// from those with nanoseconds, of which a few will stay unchanged.
	Samples []Sample
	// Resampled has those of the last run's samples that are still in use.
	Resampled []Resample
}

// Sample is an inode's number, and its ctime in nanoseconds.
type Sample struct {
	Ino   ufs.Ino `json:"i"`
	Ctime int64   `json:"t"`
}

// Resample is a sampled inode's ctime in the last run and today.
type Resample struct {
	Last  int64
	Today ufs.Time
}

func nanoseconds(t ufs.Time) int64 { return t.Sec*1e9 + int64(t.Nsec) }

func (r Resample) wentBack() bool { return nanoseconds(r.Today) < r.Last }

// showsSameVolume needs nanoseconds, because an image builder can repeat a time in whole seconds.
func (r Resample) showsSameVolume() bool { return nanoseconds(r.Today) == r.Last && r.Today.Nsec != 0 }

// Summariser makes a Summary from the inodes of a scan.
type Summariser struct {
	summary           Summary
	newest, scattered topSamples
	// ahead has the last run's samples that the scan has yet to reach.
	ahead []Sample
}

// NewSummariser takes the last run's state, which may be nil.
func NewSummariser(last *State) *Summariser {
	if last == nil {
		return &Summariser{}
	}
	return &Summariser{ahead: last.Samples}
}

// Add takes the inodes in use by rising number, each with its digest.
func (z *Summariser) Add(in *ufs.Inode, digest uint64) {
	s := &z.summary
	s.Fingerprint = mix(s.Fingerprint^digest) + uint64(in.Ino)
	s.AnyLarge = s.AnyLarge || in.Size >= LargeFile
	if in.Ctime.Compare(s.NewestChange) > 0 {
		s.NewestChange = in.Ctime
	}
	sample := Sample{Ino: in.Ino, Ctime: nanoseconds(in.Ctime)}
	z.newest.offer(sample, sample.Ctime)
	if in.Ctime.Nsec != 0 {
		z.scattered.offer(sample, int64(mix(uint64(in.Ino))))
		s.NewestPreciseChange = max(s.NewestPreciseChange, in.Ctime.Sec)
	}
	for ; len(z.ahead) > 0 && z.ahead[0].Ino <= in.Ino; z.ahead = z.ahead[1:] {
		if z.ahead[0].Ino == in.Ino {
			s.Resampled = append(s.Resampled, Resample{Last: z.ahead[0].Ctime, Today: in.Ctime})
		}
	}
}

// Summary returns the summary of the inodes that have been added.
func (z *Summariser) Summary() Summary {
	s := z.summary
	for _, c := range slices.Concat(z.newest, z.scattered) {
		s.Samples = append(s.Samples, c.Sample)
	}
	slices.SortFunc(s.Samples, func(a, b Sample) int { return cmp.Compare(a.Ino, b.Ino) })
	s.Samples = slices.Compact(s.Samples)
	return s
}

// topSamples keeps the samplesPerKind samples with the highest scores, from the highest down.
type topSamples []candidate

type candidate struct {
	Sample
	score int64
}

func (t *topSamples) offer(s Sample, score int64) {
	if n := len(*t); n < samplesPerKind || score > (*t)[n-1].score {
		place := sort.Search(n, func(i int) bool { return (*t)[i].score < score })
		*t = slices.Insert(*t, place, candidate{s, score})[:min(n+1, samplesPerKind)]
	}
}

// mix spreads a number over all 64 bits.
func mix(x uint64) uint64 {
	high, low := bits.Mul64(x^0x2545f4914f6cdd1d, 0x9e3779b97f4a7c15)
	return high ^ low
}
