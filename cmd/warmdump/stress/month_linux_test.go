package stress

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// TestAnAdministratorsMonth simulates thirty nights of backups with many kinds of failure. After each night it restores
// from the archives, given in a random order. To replay one history, give its seed, as in -run Month/17.
func TestAnAdministratorsMonth(t *testing.T) {
	must(t, buildWithClock())
	slowdisk, seen := dumptest.BuildSlowdisk(t), &eventCounts{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, what := range slices.Sorted(maps.Keys(seen.counts)) {
			t.Logf("%6d %s", seen.counts[what], what)
		}
	})
	for seed := range testenv.Scale(8, 1000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := newMonth(t, seeded(seed), slowdisk, seen)
			for m.night = range 30 {
				m.day()
				m.dump()
				m.checkRestores()
			}
		})
	}
}

// eventCounts counts what happened in all histories.
type eventCounts struct {
	mu     sync.Mutex
	counts map[string]int
}

// month is one host's history.
type month struct {
	*site
	habits
	r        *rand.Rand
	slowdisk dumptest.Slowdisk
	seen     *eventCounts
	history  []string
	killer   killer

	fs        *mkfs.FS
	snapshots []string
	night     int
	// now is the true time. The host's clock is ahead of it by skew, and latest is the latest time that it has shown.
	now, latest time.Time
	skew        time.Duration

	// published lists the dumps that have left a whole archive, oldest first.
	published []published
	// damaged lists the archives that are not whole.
	damaged []tape.ID
	// contents holds every version that each file has had on any night.
	contents  map[fileID]map[string]bool
	sinceFull events
}

// events says what has happened since the last full dump that warmdump recorded. A disruption is a rollback, a clock
// step or a kill. A stock dump on tape is recorded in dumpdates, but its archive is not among the files.
type events struct{ stock, stockOnTape, disrupted, disruptedAfterStock bool }

// habits holds the settings that stay the same all month.
type habits struct {
	volume mkfs.Options
	levels []int
	// rotates says that archives are named by level, so that each replaces an older one.
	rotates bool
	// volumeUsesHostClock says that the volume's times come from the host's clock, not a guest's.
	volumeUsesHostClock           bool
	givesDate, splits, compresses bool
	noDump                        bool
}

type fileID struct {
	ino ufs.Ino
	gen uint32
}

// published is a dump's first header, and the tree that the dump saw.
type published struct {
	first     tape.Info
	succeeded bool
	tree      ufstest.Manifest
	// hidden holds the paths that nodump covers.
	hidden map[string]fileID
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newMonth(t *testing.T, r *rand.Rand, slowdisk dumptest.Slowdisk, seen *eventCounts) *month {
	h := habits{
		levels:  pick(r, []int{0, 1, 2, 3, 4, 5, 6}, []int{0, 1, 1, 1, 1, 1, 1}, []int{0, 3, 2, 5, 4, 7, 6, 9, 8, 1}),
		rotates: r.IntN(2) == 0, volumeUsesHostClock: r.IntN(2) == 0, splits: r.IntN(4) == 0, compresses: r.IntN(4) == 0, noDump: r.IntN(2) == 0,
	}
	h.givesDate = h.volumeUsesHostClock && r.IntN(3) == 0
	h.volume = mkfs.Options{
		Size: 8 * mib, BlockSize: 16384, Version: pick(r, 2, 2, 1), Generations: h.noDump || r.IntN(2) == 0, WholeSeconds: r.IntN(4) == 0,
	}
	m := &month{site: newSite(t), habits: h, r: r, slowdisk: slowdisk, seen: seen, contents: map[fileID]map[string]bool{}}
	m.program = programWithClock
	var err error
	m.fs, err = mkfs.Create(filepath.Join(m.dir, "volume.img"), h.volume)
	must(t, err)
	m.now = m.fs.Now
	must(t, os.Mkdir(m.backups(), 0o700), os.Mkdir(m.dumpdates+".warmdump", 0o700))
	m.killer = killer{r: r, dirs: []string{m.backups(), m.dumpdates + ".warmdump"}, changes: 20}
	t.Cleanup(func() {
		if must(t, m.fs.Close()); t.Failed() {
			t.Logf("%+v\n%s", h, strings.Join(m.history, "\n"))
		}
	})
	return m
}

func (m *month) backups() string { return filepath.Join(m.dir, "backup") }

// note adds an event to this history's log, and counts it.
func (m *month) note(what string, details ...any) {
	m.history = append(m.history, strings.TrimSpace(fmt.Sprintln(append([]any{"night", m.night, what}, details...)...)))
	m.seen.mu.Lock()
	defer m.seen.mu.Unlock()
	m.seen.counts[what]++
}

func (m *month) clock() time.Time { return m.now.Add(m.skew) }

func (m *month) warmdump(args ...string) *process {
	p := m.command(args...)
	p.Env = append(p.Env, "TEST_CLOCK="+m.clock().Format(time.RFC3339Nano))
	return p
}

// remember adds an archive of the volume's present state to m.published.
func (m *month) remember(first tape.Info, succeeded bool) {
	image := ufstest.OpenImage(m.t, m.fs.Path)
	p := published{first: first, succeeded: succeeded, tree: image.Manifest(), hidden: map[string]fileID{}}
	files, covered, coveredPaths := map[string]fileID{}, map[fileID]bool{}, map[string]bool{}
	image.Walk(func(path string, in *ufs.Inode) {
		path = ufstest.Escape(path)
		files[path] = fileID{in.Ino, in.Gen}
		if in.Flags&ufs.FlagNoDump != 0 || coveredPaths[parent(path)] {
			covered[files[path]], coveredPaths[path] = true, true
		}
	})
	for _, row := range p.tree {
		id := files[row.Path]
		if m.contents[id] == nil {
			m.contents[id] = map[string]bool{}
		}
		if m.contents[id][row.Type+row.Content] = true; covered[id] && first.Level > 0 {
			p.hidden[row.Path] = id
		}
	}
	m.published = append(m.published, p)
}

func parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

// archiveFiles returns the archives' files in a random order, each with its volume header.
func (m *month) archiveFiles() (names []string, headers map[string]tape.Header) {
	names = glob(m.backups(), "home.*")
	m.r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	headers = map[string]tape.Header{}
	for _, name := range names {
		v, err := tape.OpenVolume(name)
		must(m.t, err)
		headers[name] = v.Header
		v.Close()
	}
	return names, headers
}

// checkRestores restores from all files, and then from some of them.
func (m *month) checkRestores() {
	names, headers := m.archiveFiles()
	newest := len(m.published) - 1
	for ; newest >= 0; newest-- {
		p := m.published[newest]
		if p.succeeded || slices.ContainsFunc(names, func(name string) bool { return headers[name].Info == p.first }) {
			break
		}
	}
	if newest < 0 {
		return
	}
	want := m.published[newest]
	if len(glob(m.backups(), ".*journal*")) > 0 && m.splits {
		if _, ok := m.restore(names, want); !ok {
			m.note("refused: killed between the renames of a set, which the next dump mends")
			return
		}
	}

	log, ok := m.restore(names, want)
	isDamaged := func(name string) bool { return slices.Contains(m.damaged, headers[name].ID) }
	if !ok && strings.Contains(log, "dump could not read") && slices.ContainsFunc(names, isDamaged) {
		m.note("failed: the newest archive is damaged, and the glob is tried without it")
		names = slices.DeleteFunc(names, isDamaged)
		log, ok = m.restore(names, want)
	}
	switch {
	case ok:
		m.note("restored")
	case m.sinceFull.stockOnTape && strings.Contains(log, "gap in the chain"):
		m.note("failed: a stock dump of the chain is not among the files")
	case m.sinceFull.disruptedAfterStock && strings.Contains(log, "by its date alone"):
		m.note("failed: a rollback or clock step that a stock line could not show")
	case strings.Contains(log, "the clock was wrong") && m.clock().Before(m.latest) && m.givesDate:
		m.note("refused: the clock is behind the newest archive, and --date hides what that follows")
	case strings.Contains(log, "the clock was wrong") && m.clock().Before(m.latest):
		m.note("refused: the clock is behind the newest archive, and nothing proves the order")
	default:
		m.t.Fatalf("night %d: the chain is whole, but does not restore:\n%s", m.night, log)
	}

	some := slices.DeleteFunc(names, func(name string) bool { return headers[name].Info != want.first && m.r.IntN(3) == 0 })
	if _, ok := m.restore(some, want); ok {
		m.note("restored, with some files missing")
	} else {
		m.note("failed, with some files missing")
	}
}

// restore requires that restoring either gives a dump's tree, or fails and says why.
func (m *month) restore(names []string, want published) (log string, ok bool) {
	out := filepath.Join(m.dir, "restored")
	defer os.RemoveAll(out)
	p := m.warmdump(append([]string{"restore", "--to", out}, names...)...)
	err := p.start().wait()
	if log = p.stderr.String(); err != nil {
		if p.ProcessState.ExitCode() != 1 || log == "" {
			m.t.Fatalf("night %d: %v", m.night, err)
		}
		return log, false
	}
	got := ufstest.ReadTree(m.t, out)
	if diff := dumptest.Differences(want.tree, got, slices.Collect(maps.Keys(want.hidden))...); diff != "" {
		m.t.Fatalf("night %d: exit 0, and another tree than the newest dump's:\n%s\n%s", m.night, diff, log)
	}
	// A file under nodump may be absent or an old version of itself. Below an old directory, a name may be another file's.
	for _, row := range got {
		id, hidden := want.hidden[row.Path]
		if _, inOld := want.hidden[parent(row.Path)]; hidden && !inOld && !m.contents[id][row.Type+row.Content] {
			m.t.Fatalf("night %d: %s has contents that were never its own\n%s", m.night, row.Path, log)
		}
	}
	return log, true
}
