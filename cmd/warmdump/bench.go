package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/ufs/bench"
)

const maxBenchRuns = 1000

type benchFlags struct {
	bench.Options
	cache          cacheFlags
	asJSON, worker bool
}

func newBenchCommand() *cobra.Command {
	f := benchFlags{Options: bench.Options{Runs: 3}}
	cmd := &cobra.Command{
		Use:   "bench [flags] SOURCE",
		Short: "Measure what the cache does for a volume",
		Long: `Bench dumps SOURCE several times in each of five modes: uncached, cold, warm-disk
(as after a reboot), warm-pagecache and warm-RAM. It proves that each mode's state
was reached, says so when it was not, and checks that all runs give one archive.

It writes no archive. It works in a scratch cache beside the real one, which it
removes, and changes neither the real cache nor dumpdates.`,
		Example: `  warmdump bench /home
  warmdump bench -C 2048 --runs 5 --json vm.img
  warmdump bench --level 1 --since 2026-06-01T23:00:00Z /home`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.worker {
				limitGarbage()
				return bench.Work(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
			}
			switch {
			case len(args) != 1:
				return usageError(cmd, errors.New("name one device, image or file system to measure"))
			case (f.Level > 0) == f.Base.IsZero():
				return usageError(cmd, errors.New("a --level above 0 and --since go together"))
			case f.cache.refresh:
				return usageError(cmd, errors.New("--refresh would leave no mode warm"))
			case isDeviceOrBinary(f.cache.stats):
				return fmt.Errorf("--stats: %s is a device or a binary file", f.cache.stats)
			}
			f.Source = args[0]
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.Func("runs", "dump `N` times in each mode (default 3)", between(&f.Runs, 1, maxBenchRuns))
	flags.Func("level", "measure a dump of level `N` (default 0)", between(&f.Level, 0, maxDumpLevel))
	flags.FuncP("since", "T", "the base `DATE` of an incremental, as dumpdates or RFC 3339 writes it", baseDate(&f.Base))
	registerPartition(flags, &f.Partition)
	flags.BoolVar(&f.asJSON, "json", false, "print JSON instead of a table")
	f.cache.register(flags)
	flags.BoolVar(&f.worker, "worker", false, "do one run for another bench")
	flags.Lookup("worker").Hidden, flags.Lookup("refresh").Hidden = true, true
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command) error {
	report, err := f.measure(cmd)
	if err != nil {
		return errors.Join(err, f.cache.writeStats(map[string]string{"error": err.Error()}))
	}
	if f.asJSON {
		err = printJSON(cmd.OutOrStdout(), report)
	} else {
		err = printBench(cmd.OutOrStdout(), report)
	}
	switch err = errors.Join(err, f.cache.writeStats(report)); {
	case err != nil || report.SameArchive:
		return err
	case report.Live:
		return errors.New("the runs gave different archives: the volume seems to be in use, so measure a snapshot")
	}
	return errors.New("the runs gave DIFFERENT archives: either the volume was changed, or this is a bug")
}

func (f *benchFlags) measure(cmd *cobra.Command) (_ *bench.Report, err error) {
	if f.Cache, err = f.cache.options(nil); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	f.Worker = []string{self, "bench", "--worker"}
	if isTerminal(os.Stderr) {
		const clearLine = "\r\033[K"
		f.Progress = func(mode bench.Mode, run int) {
			fmt.Fprintf(os.Stderr, "%srun %d of %d: %s", clearLine, run, f.Runs, mode)
		}
		defer fmt.Fprint(os.Stderr, clearLine)
	}
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	return bench.Run(ctx, f.Options)
}
