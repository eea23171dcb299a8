package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/display"
)

// cachedVolume is one volume, as ls and show print it.
type cachedVolume struct {
	diskcache.Details
	HitRate float64 `json:"hit_rate"`
}

func (t *cacheTool) describe(info diskcache.Info) (cachedVolume, error) {
	details, err := t.dir.Show(info)
	return cachedVolume{details, details.LastRun.HitRate()}, err
}

func (t *cacheTool) lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the cached volumes, and their total against the budget",
		Args:    volumeArgs(0, 0),
		RunE: t.withCache(func(cmd *cobra.Command, _ []string) error {
			volumes := []cachedVolume{}
			for _, info := range t.list.Volumes {
				v, err := t.describe(info)
				if err != nil {
					return err
				}
				volumes = append(volumes, v)
			}
			if !t.asJSON {
				return t.printList(cmd.OutOrStdout(), volumes)
			}
			return printJSON(cmd.OutOrStdout(), struct {
				Directory string `json:"directory"`
				diskcache.Listing
				Volumes []cachedVolume `json:"volumes"`
			}{t.path, t.list, volumes})
		}),
	}
	t.registerJSON(cmd)
	return cmd
}

func (t *cacheTool) printList(out io.Writer, volumes []cachedVolume) error {
	if t.dir == nil {
		_, err := fmt.Fprintln(out, "there is no cache in", display.Text(t.path))
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(volumes) > 0 {
		fmt.Fprintln(table, "ID\tON DISK\tPLAIN\tOBJECTS\tLAST USE\tHITS\tNAME")
	}
	var plain int64
	for _, v := range volumes {
		name := display.Text(v.Name)
		if v.Problem != "" {
			name += " (" + v.Problem + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			v.ID, sizeText(v.Bytes), sizeText(v.PlainBytes), humanize.Comma(v.Objects), lastUseText(v.Info), hitRateText(v.LastRun), name)
		plain += v.PlainBytes
	}
	fmt.Fprintf(table, "%s in %s: %s (%s plain), %d%% of the budget of %s\n", countText(int64(len(volumes)), "volume"), display.Text(t.path),
		sizeText(t.list.Used), sizeText(plain), int(100*float64(t.list.Used)/float64(t.list.Budget)), sizeText(t.list.Budget))
	if t.list.Limit < t.list.Budget {
		fmt.Fprintf(table, "it stops at %s, to leave 10%% of its file system free\n", sizeText(t.list.Limit))
	}
	return table.Flush()
}

func lastUseText(v diskcache.Info) string {
	switch {
	case v.InUse:
		return "in use"
	case v.LastUse.IsZero():
		return "unknown"
	}
	return humanize.Time(v.LastUse)
}

func hitRateText(run diskcache.Run) string {
	if run.RAMHits+run.DiskHits+run.Misses == 0 {
		return "-"
	}
	return fmt.Sprintf("%d%%", int(100*run.HitRate()))
}
