package stress

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

const oneDay = 24 * time.Hour

// day simulates what happens to the volume and the clock between two nights.
func (m *month) day() {
	// With nodump files, restore cannot check all that an incremental inherits from a stock dump, so a disruption could
	// go unnoticed. That is a documented limit, which the test avoids.
	mayDisrupt := m.night > 0 && (!m.noDump || !m.sinceFull.stock)
	switch n := m.r.IntN(20); {
	case n < 2 && mayDisrupt && len(m.snapshots) > 0:
		m.rollBack()
	case n < 6 && mayDisrupt && m.skew != 0:
		m.stepClock(0)
	case n == 6 && mayDisrupt:
		step := pick(m.r, time.Hour, 30*time.Hour, 5*oneDay, 3000*oneDay) + time.Duration(m.r.Int64N(int64(time.Hour)))
		m.stepClock(step * pick[time.Duration](m.r, 1, -1))
	}
	if m.fs.Now = m.now; m.volumeUsesHostClock {
		m.fs.Now = m.clock()
	}
	switch n := m.r.IntN(10); {
	case n == 0 && m.night > 0:
		m.note("days on which the volume was not mounted")
	case n < 3 && m.night > 0:
		m.note("idle days")
		m.fs.Advance(23 * time.Hour)
		m.fs.Sync()
	default:
		m.note("busy days")
		m.changeNoDump()
		workload.Churn(m.fs, m.r)
	}
	if m.r.IntN(4) == 0 {
		m.snapshots = append(m.snapshots, dumptest.Copy(m.t, m.fs.Path, fmt.Sprint(m.fs.Path, m.night)))
	}
	m.now = m.now.Add(oneDay + time.Hour)
	if m.clock().After(m.latest) {
		m.latest = m.clock()
	}
}

func (m *month) noteDisruption() {
	m.sinceFull.disrupted, m.sinceFull.disruptedAfterStock = true, m.sinceFull.stock
}

func (m *month) rollBack() {
	snapshot := pick(m.r, m.snapshots...)
	m.note("rollbacks", "to", filepath.Base(snapshot))
	must(m.t, m.fs.Close())
	var err error
	m.fs, err = mkfs.Open(dumptest.Copy(m.t, snapshot, m.fs.Path), m.volume)
	must(m.t, err)
	m.noteDisruption()
}

func (m *month) stepClock(skew time.Duration) {
	m.note("clock steps", "to", skew)
	m.skew = skew
	m.noteDisruption()
}

// files returns the paths of the regular files and of the directories below the root.
func (m *month) files() (files, dirs []string) {
	ufstest.OpenImage(m.t, m.fs.Path).Walk(func(path string, in *ufs.Inode) {
		switch in.Mode.Type() {
		case ufs.TypeFile:
			files = append(files, path)
		case ufs.TypeDir:
			dirs = append(dirs, path)
		}
	})
	return files, dirs[1:]
}

// changeNoDump sets and clears nodump flags. The day's other changes move files into and out of the flagged
// directories, and reuse inode numbers both inside and outside them.
func (m *month) changeNoDump() {
	files, dirs := m.files()
	if !m.noDump || len(files) == 0 || len(dirs) == 0 {
		return
	}
	file, dir := pick(m.r, files...), m.fs.At(pick(m.r, dirs...))
	switch m.r.IntN(5) {
	case 0:
		dir.Chflags(dir.Stat().Flags ^ ufs.FlagNoDump)
	case 1:
		m.fs.At(file).Chflags(m.fs.At(file).Stat().Flags ^ ufs.FlagNoDump)
	case 2, 3:
		m.note("inode numbers passed to a nodump file")
		m.fs.Remove(file)
		if fresh := m.fs.WriteFile(file, noise(m.r, 100)); m.r.IntN(2) == 0 {
			fresh.Chflags(ufs.FlagNoDump)
		} else {
			m.fs.MkdirAll(fmt.Sprint("store", m.night, m.r.Uint32())).Chflags(ufs.FlagNoDump).SetEntry("link", fresh.Ino, ufs.TypeFile)
			fresh.Edit(func(a *ufs.Attr) { a.Links++ })
		}
	}
}

// dump runs the night's backup, which may be skipped, fail, meet a bad sector, be killed or be a stock dump.
func (m *month) dump() {
	level := m.levels[m.night%len(m.levels)]
	name := filepath.Join(m.backups(), fmt.Sprint("home.night", m.night))
	if m.rotates {
		name = filepath.Join(m.backups(), fmt.Sprint("home.level", level))
	}
	args := []string{"dump", fmt.Sprint("-u", level), "-U", "home", "-C", "8", "-f", name}
	if m.splits {
		args[len(args)-1] = strings.ReplaceAll("@,@-2,@-3,@-4,@-5,@-6,@-7,@-8", "@", name)
		args = append(args, "-B", "1000")
	}
	if m.compresses {
		args = append(args, "--compress", "zstd")
	}
	if m.givesDate {
		args = append(args, "--date", m.clock().Format(time.RFC3339))
	}
	switch n := m.r.IntN(20); {
	case n == 0:
		m.note("missed nights")
	case n == 1:
		m.runDump(name, append(args, "-f", name, "-B", "10", m.fs.Path)) // This fails for lack of a name for volume 2.
	case n < 4:
		disk, stop := m.slowdisk.Serve(m.t, m.fs.Path, m.badSector())
		m.runDump(name, append(args, pick(m.r, "--no-cache", "--refresh", "-F"), disk))
		stop()
	case n < 7:
		m.killedDump(name, append(args, m.fs.Path))
	case n < 10 && m.stockDump(name, level):
	default:
		if !m.runDump(name, append(args, m.fs.Path)) {
			m.t.Fatalf("night %d: a dump failed for no reason", m.night)
		}
	}
}

func (m *month) badSector() ufs.Extent {
	files, dirs := m.files()
	node := m.fs.At(pick(m.r, slices.Concat(files, dirs, []string{"."})...))
	at := node.InodeOffset()
	if runs, _ := node.Map(); len(runs) > 0 && m.r.IntN(2) == 0 {
		at = runs[0].Offset
	}
	return ufs.Extent{Offset: at &^ 511, Length: 512}
}

// firstHeader returns the zero Info if there is no archive of that name.
func firstHeader(name string) tape.Info {
	v, err := tape.OpenVolume(name)
	if err != nil {
		return tape.Info{}
	}
	defer v.Close()
	return v.Info
}

func (m *month) runDump(name string, args []string) (succeeded bool) {
	_, before := m.archiveFiles()
	p := m.warmdump(args...)
	err := p.start().wait()
	m.history = append(m.history, fmt.Sprint(args, " at ", m.clock()), p.stderr.String())
	switch {
	case err == nil:
		m.succeeded(name)
		if left := glob(m.backups(), ".*"); len(left) > 0 {
			m.t.Fatalf("night %d: %q are left behind", m.night, left)
		}
	case strings.Contains(p.stderr.String(), "NOT WHOLE"):
		m.note("dumps that met a bad sector")
		_, after := m.archiveFiles()
		for file, h := range after {
			if _, old := before[file]; !old && !m.isPublished(h.Info) {
				m.damaged = append(m.damaged, h.ID)
			}
		}
	default:
		m.note("dumps that failed")
	}
	return err == nil
}

func (m *month) isPublished(first tape.Info) bool {
	return slices.ContainsFunc(m.published, func(p published) bool { return p.first == first })
}

func (m *month) succeeded(name string) {
	first := firstHeader(name)
	if m.remember(first, true); first.Base.IsZero() {
		m.note("full dumps")
		m.sinceFull = events{}
	} else {
		m.note("incremental dumps")
	}
}

// killedDump runs a dump and kills it. If the dump got as far as publishing, its archive is whole and is the newest.
func (m *month) killedDump(name string, args []string) {
	p := m.warmdump(args...)
	killed := m.killer.runAndKill(p)
	m.history = append(m.history, fmt.Sprint(args, " at ", m.clock()), p.stderr.String())
	switch first := firstHeader(name); {
	case !killed:
		m.succeeded(name)
	case first.ID != 0 && !m.isPublished(first) && !slices.Contains(m.damaged, first.ID):
		m.note("dumps killed after publishing")
		m.remember(first, false)
		m.sinceFull.disrupted = true
	default:
		m.note("dumps killed before publishing")
		m.sinceFull.disrupted = true
	}
}

// stockDump imitates the stock dump, but only on nights when that would give a correct archive. The stock dump goes
// by dates alone, so it needs a clock that has not been set back.
func (m *month) stockDump(name string, level int) (ran bool) {
	if m.skew != 0 || m.clock().Before(m.latest) || m.splits || level > 0 && (m.noDump || m.sinceFull.disrupted) {
		return false
	}
	text, _ := os.ReadFile(m.dumpdates) // The file may not exist yet.
	date := m.clock().Truncate(time.Second)
	lines := []string{fmt.Sprintf("%-16s %d %s\n", "home", level, date.Format(time.ANSIC))}
	var base time.Time
	for line := range strings.Lines(string(text)) {
		var old int
		_, err := fmt.Sscanf(line, "home %d", &old)
		if err != nil || old == level {
			continue
		}
		lines = append(lines, line)
		when, err := time.Parse(time.ANSIC, line[len(line)-len(time.ANSIC)-1:len(line)-1])
		if must(m.t, err); old < level && when.After(base) {
			base = when
		}
	}
	args := []string{"dump", fmt.Sprint("-", level), "-U", "home", "--no-cache", "-D", os.DevNull, "--date", date.Format(time.RFC3339), "-f", "-", m.fs.Path}
	if !base.IsZero() {
		args = append(args, "-T", base.Format(time.RFC3339))
	}
	archive := dumptest.AsStock(m.run(args...))
	must(m.t, os.WriteFile(m.dumpdates, []byte(strings.Join(lines, "")), 0o644))
	if m.sinceFull.stock = true; m.r.IntN(4) == 0 {
		m.note("stock dumps to a tape", "level", level)
		m.sinceFull.stockOnTape = true
		return true
	}
	m.note("stock dumps", "level", level, "on", base)
	must(m.t, os.WriteFile(name, archive, 0o600))
	m.remember(firstHeader(name), true)
	return true
}
