package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"github.com/warmdump/warmdump/ufs/bench"
	"github.com/warmdump/warmdump/ufs/display"
)

const benchBarWidth = 20

func printBench(out io.Writer, r *bench.Report) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: level %d, an archive of %s, -C %d, %s a mode\n\n", display.Text(r.Source),
		r.Level, sizeText(r.ArchiveBytes), r.RAMBytes>>20, english.Plural(len(r.Modes[0].Seconds), "run", ""))

	var slowest float64
	for _, m := range r.Modes {
		slowest = max(slowest, m.Median)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "mode\tmedian\tspread\tthroughput\treads\tfrom source\tfrom disk\tfrom RAM\tpeak memory\ttime")
	for _, m := range r.Modes {
		bar := strings.Repeat("#", int(math.Ceil(benchBarWidth*m.Median/slowest)))
		if m.Unproved != "" {
			bar = "(not reached)"
		}
		fmt.Fprintf(table, "%s\t%.3f s\t%.0f%%\t%s/s\t%d\t%s\t%s\t%s\t%s\t%s\n", m.Mode, m.Median,
			100*(m.Slowest-m.Fastest)/m.Median, sizeText(int64(m.BytesPerSecond)), m.SourceReads,
			sizeText(m.SourceBytes), sizeText(m.DiskHitBytes), sizeText(m.RAMHitBytes), sizeText(m.PeakBytes), bar)
	}
	_ = table.Flush() // Writing to memory cannot fail.

	text.WriteString("\n")
	for _, m := range r.Modes {
		if m.Unproved != "" {
			fmt.Fprintf(&text, "%s was not reached: %s.\n", m.Mode, display.Text(m.Unproved))
		}
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&text, "Note: %s.\n", display.Text(note))
	}
	if r.SameArchive {
		text.WriteString("All runs gave the same archive.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
