package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/mount"
)

func (t *cacheTool) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show VOLUME",
		Short: "Show what a volume's cache holds, its counters, and why the last run missed",
		Args:  volumeArgs(1, 1),
		RunE: t.withCache(func(cmd *cobra.Command, args []string) error {
			info, err := t.findOne(args[0])
			if err != nil {
				return err
			}
			v, err := t.describe(info)
			if err != nil {
				return err
			}
			if t.asJSON {
				return printJSON(cmd.OutOrStdout(), v)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, section := range []func(io.Writer, cachedVolume){printCacheSummary, printHoldings, printCounters, printMisses} {
				section(table, v)
			}
			return table.Flush()
		}),
	}
	t.registerJSON(cmd)
	return cmd
}

// findOne prefers a volume to the raw view of its file. It returns an error if the operand matches several partitions.
func (t *cacheTool) findOne(operand string) (diskcache.Info, error) {
	found, err := t.find([]string{operand})
	if err != nil {
		return diskcache.Info{}, err
	}
	var names []string
	for _, v := range found {
		if !strings.HasPrefix(v.Name, mount.RawPrefix) {
			names = append(names, cachedName(v))
		}
	}
	if len(names) > 1 {
		return diskcache.Info{}, fmt.Errorf("%s: name one of %s", operand, strings.Join(names, ", "))
	}
	return found[0], nil
}

func printCacheSummary(out io.Writer, v cachedVolume) {
	fmt.Fprintf(out, "name\t%s\nid\t%s\n", display.Text(v.Name), v.ID)
	if v.Problem != "" {
		fmt.Fprintf(out, "problem\t%s; the next run or \"cache verify\" will repair any damage\n", v.Problem)
	}
	fmt.Fprintf(out, "on disk\t%s\nobjects\t%s\nlast use\t%s", sizeText(v.Bytes), humanize.Comma(v.Objects), lastUseText(v.Info))
	if !v.LastUse.IsZero() {
		fmt.Fprintf(out, " (%s)", v.LastUse.Local().Format(time.DateTime))
	}
	if v.LastRun.Kind != "" {
		fmt.Fprintf(out, ", by %s", display.Text(v.LastRun.Kind))
	}
	fmt.Fprintln(out)
}

func printHoldings(out io.Writer, v cachedVolume) {
	fmt.Fprintln(out, "\nCONTENTS\tRECORDS\tUNCOMPRESSED\tON DISK")
	row := func(what string, h diskcache.Holding) {
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", what, humanize.Comma(h.Entries), sizeText(h.PlainBytes), sizeText(h.RecordBytes))
	}
	row("directories and block maps", v.Metadata)
	row("files that incrementals read", v.Changed)
	row("small files", v.Small)
	row("large files", v.Large)
	fmt.Fprintf(out, "space to be reclaimed\t\t\t%s\nindex\t\t\t%s\n", sizeText(v.DeadBytes), sizeText(v.IndexBytes))
}

// counterRows returns the label and the value of each counter, for one column of the table.
func counterRows(run diskcache.Run, c diskcache.Counters) [][2]string {
	both := func(count, bytes int64) string { return fmt.Sprintf("%s (%s)", humanize.Comma(count), sizeText(bytes)) }
	return [][2]string{
		{"reads", both(run.RAMHits+run.DiskHits+run.Misses, run.RAMHitBytes+run.DiskHitBytes+run.MissBytes)},
		{"RAM hits", both(run.RAMHits, run.RAMHitBytes)},
		{"disk hits", both(run.DiskHits, run.DiskHitBytes)},
		{"misses", both(run.Misses, run.MissBytes)},
		{"hit rate", hitRateText(run)},
		{"source reads", both(run.SourceReads, run.SourceBytes)},
		{"stored", both(c.Stored, c.StoredBytes)},
		{"obsolete", both(c.Obsolete, c.ObsoleteBytes)},
		{"evicted", both(c.Evicted, c.EvictedBytes)},
		{"refused", both(c.Refused, c.RefusedBytes)},
		{"damaged", humanize.Comma(c.Damaged)},
		{"written", sizeText(c.WrittenBytes)},
	}
}

func runText(v cachedVolume) string {
	if v.InUse {
		return "this run"
	}
	return "last run"
}

func printCounters(out io.Writer, v cachedVolume) {
	fmt.Fprintf(out, "\nCOUNTER\t%s\t%s\n", strings.ToUpper(runText(v)), strings.ToUpper("total of "+countText(v.Runs, "run")))
	totals := counterRows(v.AllRuns, v.Counters)
	for i, row := range counterRows(v.LastRun, v.LastCounters) {
		fmt.Fprintf(out, "%s\t%s\t%s\n", row[0], row[1], totals[i][1])
	}
}

// missTexts explains the keys of Run.Missed. The keys themselves are stored in caches and shown in JSON, so they stay.
var missTexts = map[string]struct{ label, meaning string }{
	"not in the cache":            {"no cached copy", "no earlier run stored the data, or it has been evicted"},
	"changed since it was cached": {"out of date", "the file changed after it was cached"},
	"read again to be sure":       {"not proven current", "a copy was cached, but nothing proved that it was still current"},
	"damaged or evicted":          {"copy unreadable", "the copy was damaged, or was evicted just before it was read"},
	"never cached":                {"not cacheable", "inode tables, journals and files that have just changed are not stored"},
}

func printMisses(out io.Writer, v cachedVolume) {
	missed, notes := v.LastRun.Missed, v.LastRun.Notes
	if len(missed)+len(notes) == 0 {
		return
	}
	fmt.Fprintf(out, "\nWHY %s MISSED\n", strings.ToUpper(runText(v)))
	for _, reason := range slices.SortedFunc(maps.Keys(missed), func(a, b string) int {
		return cmp.Or(cmp.Compare(missed[b], missed[a]), cmp.Compare(a, b))
	}) {
		text := missTexts[reason]
		fmt.Fprintf(out, "%s\t%s\t%s\n", cmp.Or(text.label, display.Text(reason)), sizeText(missed[reason]), text.meaning)
	}
	for _, note := range notes {
		fmt.Fprintln(out, display.Text(note))
	}
	if refused := v.LastCounters.RefusedBytes; refused > 0 {
		fmt.Fprintf(out, "%s did not fit in the budget\n", sizeText(refused))
	}
}
