package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/warmdump/warmdump/cmd/benchmark/report"
	"github.com/warmdump/warmdump/ufs/bench/pagecache"
	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// demoRun is one dump of the sample volume.
type demoRun struct {
	job.Report
	archive, messages []byte
}

// demo dumps the sample volume twice, as two processes, and compares the runs.
func demo(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "warmdump-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	sample := filepath.Join(testenv.Checkout(), "testdata", "sample.img.zst")
	if err := errors.Join(testenv.Build(ctx, "warmdump", dir), ufstest.Unpack(sample, filepath.Join(dir, "sample.img"))); err != nil {
		return err
	}
	var runs [2]demoRun
	for i, name := range []string{"cold", "warm"} {
		if runs[i], err = dumpSample(ctx, out, dir, name); err != nil {
			return err
		}
	}
	return compareRuns(out, runs[0], runs[1])
}

func dumpSample(ctx context.Context, out io.Writer, dir, name string) (r demoRun, err error) {
	if err := pagecache.Drop(dir); err != nil { // Each run starts as after a reboot.
		return r, err
	}
	// An archive records when it was made, so two archives are identical only if they have the same --date.
	args := []string{"dump", "-0af", name + ".dump", "--date", "2026-06-02T00:00:00Z", "--cache-dir", "cache", "--stats", name + ".json", "sample.img"}
	fmt.Fprintln(out, "$ warmdump", strings.Join(args, " "))
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "warmdump"), args...)
	cmd.Dir = dir
	if r.messages, err = cmd.CombinedOutput(); err != nil {
		return r, fmt.Errorf("warmdump: %w\n%s", err, r.messages)
	}
	if r.archive, err = os.ReadFile(filepath.Join(dir, name+".dump")); err == nil {
		err = report.ReadJSON(filepath.Join(dir, name+".json"), &r.Report)
	}
	return r, err
}

func compareRuns(out io.Writer, cold, warm demoRun) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\n\tfrom the volume\tin reads\tfrom the cache file\ttime\t\n")
	row := func(name string, r demoRun) {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%.0f ms\t\n", name,
			humanize.IBytes(uint64(r.SourceBytes)), r.SourceReads, humanize.IBytes(uint64(r.DiskHitBytes)), r.Seconds*1000)
	}
	row("cold", cold)
	row("warm", warm)
	if err := table.Flush(); err != nil {
		return err
	}
	if !bytes.Equal(cold.archive, warm.archive) {
		return errors.New("the two archives differ")
	}
	fmt.Fprintf(out, "\nThe two archives (%s) are the same, byte for byte.\n", humanize.IBytes(uint64(len(warm.archive))))
	if warm.DiskHitBytes == 0 {
		return fmt.Errorf("the second run was not warm; $TMPDIR sets where the cache goes. It said:\n%s", warm.messages)
	}
	fmt.Fprintln(out, "The second dump was a new process. The slower the volume's disk, the more time its cache saves.")
	return nil
}
