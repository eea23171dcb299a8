package stress

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warmdump/warmdump/ufs"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/ufstest/dumptest"
	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
)

// An earlier dump of the same state is no substitute for the base, since nodump
// may have kept files out of it that the base holds.
func TestNoEarlierArchiveStandsInForAStockBase(t *testing.T) {
	s, fs := newSite(t), mkfs.New(t, mkfs.Options{Size: 8 * mib, Generations: true})
	fs.MkdirAll("store").Chflags(ufs.FlagNoDump)
	for i := range 2 * tape.InodeClasses { // These put a nodump inode in every class, so tape.Inherited checks nothing.
		fs.WriteFile(fmt.Sprint("store/", i), nil)
	}
	fs.MkdirAll("work").Chflags(ufs.FlagNoDump)
	fs.WriteFile("work/notes", []byte("only in the stock dump"))
	fs.Sync()
	earlier, stock, latest := filepath.Join(s.dir, "earlier"), filepath.Join(s.dir, "stock"), filepath.Join(s.dir, "latest")
	s.run("dump", "-0", "-h0", "-U", "home", "-f", earlier, fs.Path)

	date := fs.Now.Add(oneDay).Truncate(time.Second).UTC()
	archive := s.run("dump", "-0", "-U", "home", "--date", date.Format(time.RFC3339), "-f", "-", fs.Path)
	must(t, os.WriteFile(stock, dumptest.AsStock(archive), 0o600))
	must(t, os.WriteFile(s.dumpdates, fmt.Appendf(nil, "home 0 %s\n", date.Format(time.ANSIC)), 0o600))

	fs.Advance(2 * oneDay)
	fs.At("work").Chflags(0)
	fs.Sync()
	s.run("dump", "-1", "-U", "home", "-f", latest, fs.Path)

	whole := t.TempDir()
	s.run("restore", "--to", whole, stock, latest)
	wantContents(t, filepath.Join(whole, "work", "notes"), []byte("only in the stock dump"))
	p := s.command("restore", "--to", t.TempDir(), earlier, latest)
	if err := p.start().wait(); err == nil || !strings.Contains(p.stderr.String(), "gap in the chain") {
		t.Errorf("without the base: %v\n%s", err, p.stderr.String())
	}
}

// A stock incremental may overlap the archive before it, as after dump -T, but only if the volume went on from there.
func TestNoArchiveFromBeforeARollbackStandsInForAStockDumpsBase(t *testing.T) {
	s, fs := newSite(t), mkfs.New(t, mkfs.Options{Size: 8 * mib, Generations: true})
	notes := fs.WriteFile("notes", []byte("before"))
	fs.Advance(oneDay)
	fs.Sync()
	since := fs.Now.Truncate(time.Second).UTC()
	rolledBack := dumptest.Copy(t, fs.Path, filepath.Join(s.dir, "old.img"))
	fs.Advance(oneDay)
	notes.WriteAt([]byte("undone"), 0)
	fs.Sync()
	full, stock := filepath.Join(s.dir, "full"), filepath.Join(s.dir, "stock")
	day := func(n time.Duration) string { return since.Add(n * oneDay).Format(time.RFC3339) }
	s.run("dump", "-0", "-U", "home", "--date", day(2), "-f", full, fs.Path)

	for image, fails := range map[string]bool{fs.Path: false, rolledBack: true} {
		archive := s.run("dump", "-T", day(0), "-U", "home", "--date", day(3), "-f", "-", image)
		must(t, os.WriteFile(stock, dumptest.AsStock(archive), 0o600))
		p := s.command("restore", "--to", t.TempDir(), full, stock)
		if err := p.start().wait(); (err != nil) != fails || strings.Contains(p.stderr.String(), "rolled back") != fails {
			t.Errorf("%s: %v\n%s", image, err, p.stderr.String())
		}
	}
}
