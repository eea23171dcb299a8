package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/restore"
)

func newRestoreCommand() *cobra.Command {
	var (
		chain        restore.Options
		target       restore.Target
		list, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "restore (--list | --to DIR) [--path PATH]... ARCHIVE...",
		Short: "Restore or list the final state of a chain of archives",
		Long: `Restore takes a full dump and its incrementals at once, in any order, and writes
their final state below DIR. An ARCHIVE is a file, pipe or tape that holds one
volume, plain or compressed with zstd or gzip; - is standard input.

It never writes outside DIR, and keeps what is already there unless --overwrite
is given. After damage or a gap in the chain it restores all it can, and exits
with 1.`,
		Example: `  warmdump restore --to /mnt/home home.0.dump home.1.dump
  warmdump restore --to /tmp/back --path alice/mail home.*.dump
  warmdump restore --list home.1.dump`,
		Args: needArchives,
		RunE: func(cmd *cobra.Command, args []string) error {
			chain.Archives, chain.Log, chain.Now = args, warn, clock()
			switch {
			case list == (target.Dir != ""):
				return usageError(cmd, errors.New("give either --list or --to DIR"))
			case list && target.Overwrite:
				return usageError(cmd, errors.New("--overwrite goes with --to"))
			case !list && asJSON:
				return usageError(cmd, errors.New("--json goes with --list"))
			case slices.Contains(target.Paths, ""):
				return usageError(cmd, errors.New("--path is empty"))
			case list:
				return listChain(cmd, chain, target.Paths, asJSON)
			}
			result, err := restore.Restore(cmd.Context(), chain, target)
			if result != (restore.Result{}) {
				fmt.Fprintf(cmd.OutOrStdout(), "restored %s (%s) to %s\n", result, sizeText(result.Bytes), display.Text(target.Dir))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&target.Dir, "to", "", "restore below `DIR`, which is made if need be")
	flags.StringArrayVar(&target.Paths, "path", nil, "only this file or subtree; `PATH` starts at the dumped volume's root")
	flags.BoolVar(&target.Overwrite, "overwrite", false, "replace files that are already in DIR")
	flags.BoolVar(&list, "list", false, "list like ls -l, and write nothing")
	flags.BoolVar(&asJSON, "json", false, "list as JSON")
	registerAnyOrigin(cmd, &chain)
	return cmd
}

func needArchives(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageError(cmd, errors.New("no ARCHIVE given"))
	}
	if slices.Contains(args, "-") && isTerminal(os.Stdin) {
		return errors.New("standard input is a terminal, not an archive")
	}
	return nil
}

func registerAnyOrigin(cmd *cobra.Command, chain *restore.Options) {
	cmd.Flags().BoolVar(&chain.AnyOrigin, "any-origin", false, "accept archives that name different hosts or devices")
}
