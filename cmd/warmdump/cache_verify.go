package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// verifiedVolume is one volume, as verify prints it.
type verifiedVolume struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	diskcache.Verdict
}

func (t *cacheTool) verifyCommand() *cobra.Command {
	var source locate.Request
	cmd := &cobra.Command{
		Use:   "verify [VOLUME]",
		Short: "Check every record, and drop the bad ones",
		Long: `Verify reads every record of one volume, or of all, and checks it against its
checksum. If any is bad, it drops those and exits with 1. A dump makes the same
check on every record that it reads, so it does not depend on verify.

With --source it also reads the whole volume, and drops each record that a dump
could use but whose bytes differ from the volume's.`,
		Args: volumeArgs(0, 1),
		RunE: t.withCache(func(cmd *cobra.Command, args []string) error {
			if source.Operand != "" {
				return t.verifyAgainstSource(cmd, args, source)
			}
			volumes, err := t.find(args)
			if err != nil {
				return err
			}
			return t.verify(cmd.OutOrStdout(), volumes, nil)
		}),
	}
	t.registerJSON(cmd)
	cmd.Flags().StringVar(&source.Operand, "source", "", "compare the records with the volume at `SOURCE`")
	cmd.Flags().StringVar(&source.Partition, "partition", "", "pick the source's volume on a whole disk by `ID`")
	return cmd
}

// verify checks volumes. Unless compare is nil, it also compares them with their source.
func (t *cacheTool) verify(out io.Writer, volumes []diskcache.Info, compare diskcache.Comparer) error {
	report := struct {
		OK      bool             `json:"ok"`
		Volumes []verifiedVolume `json:"volumes"`
	}{true, []verifiedVolume{}}
	for _, info := range volumes {
		verdict, err := t.dir.Verify(info.ID, compare)
		if err != nil {
			return err
		}
		report.OK = report.OK && !verdict.Bad()
		report.Volumes = append(report.Volumes, verifiedVolume{info.ID, info.Name, verdict})
		if !t.asJSON {
			fmt.Fprintf(out, "%s: %s\n", cachedName(info), verdictText(verdict, compare != nil))
		}
	}
	if t.asJSON {
		if err := printJSON(out, report); err != nil {
			return err
		}
	} else if len(volumes) == 0 {
		fmt.Fprintln(out, "nothing to verify in", display.Text(t.path))
	}
	if !report.OK {
		return &exitError{code: exitFailed}
	}
	return nil
}

func verdictText(v diskcache.Verdict, compared bool) string {
	text := fmt.Sprintf("%s (%s)", countText(v.Records, "record"), sizeText(v.Bytes))
	if compared {
		text += fmt.Sprintf(", %d compared with the source", v.Compared)
	}
	if v.Damaged > 0 {
		text += fmt.Sprintf(", %d damaged (%s)", v.Damaged, strings.Join(v.Problems, "; "))
	}
	if v.Stale > 0 {
		text += fmt.Sprintf(", %d stale", v.Stale)
	}
	if v.Bad() {
		return text + ": dropped what was bad"
	}
	return text + ": ok"
}

// verifyAgainstSource verifies the named volume, or else the source's own, and compares its records with the source.
func (t *cacheTool) verifyAgainstSource(cmd *cobra.Command, args []string, source locate.Request) error {
	target, err := locate.Open(cmd.Context(), source)
	if err != nil {
		return err
	}
	defer target.Close()
	if len(args) == 0 {
		args = []string{target.Name}
	}
	volumes, err := t.find(args)
	if err != nil {
		return err
	}
	target.Name = volumes[0].Name
	cache, err := (&cacheFlags{dir: t.path}).open(warnOn(cmd))
	if err != nil {
		return err
	}
	defer cache.Close()
	return t.verify(cmd.OutOrStdout(), volumes[:1], func(check func(diskcache.Key, uint64, []byte)) error {
		return volume.Audit(cmd.Context(), target, cache, check)
	})
}
