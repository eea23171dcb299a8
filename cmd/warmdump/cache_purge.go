package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/display"
)

func (t *cacheTool) purgeCommand() *cobra.Command {
	var (
		all, dryRun bool
		age         *time.Duration
	)
	cmd := &cobra.Command{
		Use:   "purge (VOLUME | --all | --older-than AGE)",
		Short: "Remove volumes from the cache",
		Long: `Purge removes volumes' files from the cache directory, and nothing else. The
space comes back at once; a dump that was using them goes on without them.`,
		Args: cobra.MatchAll(volumeArgs(0, 1), func(cmd *cobra.Command, args []string) error {
			if named, aged := len(args) > 0, age != nil; named && aged || all == (named || aged) {
				return usageError(cmd, errors.New("give one of VOLUME, --all and --older-than AGE"))
			}
			if dryRun && t.size != "" {
				return usageError(cmd, errors.New("--cache-size takes effect at once, so it cannot go with --dry-run"))
			}
			return nil
		}),
		RunE: t.withCache(func(cmd *cobra.Command, args []string) error {
			volumes, err := t.find(args)
			if err != nil {
				return err
			}
			if age != nil {
				volumes = slices.DeleteFunc(volumes, func(v diskcache.Info) bool { return !v.UnusedFor(*age) })
			}
			return t.purge(cmd.OutOrStdout(), volumes, dryRun)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "every volume")
	cmd.Flags().Func("older-than", "the volumes last used more than `AGE` ago, such as 30d, 2w or 12h", func(text string) error {
		parsed, err := parseAge(text)
		age = &parsed
		return err
	})
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "say what would be removed, and remove nothing")
	return cmd
}

func (t *cacheTool) purge(out io.Writer, volumes []diskcache.Info, dryRun bool) error {
	if len(volumes) == 0 {
		fmt.Fprintln(out, "nothing to purge in", display.Text(t.path))
	}
	for _, v := range volumes {
		verb := "would purge"
		if !dryRun {
			if err := t.dir.Purge(v.ID); err != nil {
				return err
			}
			verb = "purged"
		}
		fmt.Fprintf(out, "%s %s (%s)\n", verb, cachedName(v), sizeText(v.Bytes))
	}
	return nil
}

var ageTerm = regexp.MustCompile(`^(\d*\.?\d+)\s*([a-z]+)\s*`)

func ageUnit(name string) time.Duration {
	const day = 24 * time.Hour
	switch name {
	case "ms":
		return time.Millisecond
	case "s":
		return time.Second
	}
	return map[string]time.Duration{
		"sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
		"mo": 30 * day, "month": 30 * day,
		"y": 365 * day, "year": 365 * day,
	}[strings.TrimSuffix(name, "s")]
}

// parseAge reads ages such as "30d", "1h30m" and "2 weeks". Case matters, so
// that "6M" is not taken for six minutes.
func parseAge(text string) (time.Duration, error) {
	var age float64
	for rest := strings.TrimSpace(text); ; {
		term := ageTerm.FindStringSubmatch(rest)
		if term == nil || ageUnit(term[2]) == 0 {
			return 0, errors.New("not an age such as 30d, 2w or 12h")
		}
		count, _ := strconv.ParseFloat(term[1], 64) // A number that is too large becomes infinity.
		age += count * float64(ageUnit(term[2]))
		if rest = rest[len(term[0]):]; rest == "" {
			return time.Duration(min(age, math.MaxInt64/2)), nil
		}
	}
}
