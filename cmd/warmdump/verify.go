package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

func newVerifyCommand() *cobra.Command {
	var (
		chain   restore.Options
		request locate.Request
	)
	cmd := &cobra.Command{
		Use:   "verify [--source SOURCE] ARCHIVE...",
		Short: "Check archives, and compare them with their volume",
		Long: `Verify checks each archive's headers, record numbers and checksum, that nothing
is cut off, that every name leads to a file, and that the archives form a chain.
It takes archives as restore does.

With --source it also compares their final state with the volume, which it reads
without the cache, and names each path that differs. Paths that have changed
since the dump are told apart from wrong or missing ones, and only those make it
exit with 1.`,
		Example: `  warmdump verify home.0.dump home.1.dump
  warmdump verify --source /home home.0.dump`,
		Args: needArchives,
		RunE: func(cmd *cobra.Command, args []string) error {
			chain.Archives, chain.Log, chain.Now = args, warn, clock()
			if cmd.Flags().Changed("source") {
				return verifyWithSource(cmd, chain, request)
			}
			if request.Partition != "" {
				return usageError(cmd, errors.New("--partition goes with --source"))
			}
			return verifyChain(cmd, chain, nil)
		},
	}
	cmd.Flags().StringVar(&request.Operand, "source", "", "compare with `SOURCE`: a device, an image or a mount point")
	cmd.Flags().StringVar(&request.Partition, "partition", "", "the volume of a whole disk, by number, label or letter")
	registerAnyOrigin(cmd, &chain)
	return cmd
}

func verifyChain(cmd *cobra.Command, chain restore.Options, source *restore.Reference) error {
	return restore.Verify(cmd.Context(), chain, source, func(line string) { fmt.Fprintln(cmd.OutOrStdout(), line) })
}

func verifyWithSource(cmd *cobra.Command, chain restore.Options, request locate.Request) error {
	request.Log = warn
	target, err := locate.Open(cmd.Context(), request)
	if err != nil {
		return err
	}
	defer target.Close()
	cache, err := (&cacheFlags{noCache: true}).open(warn)
	if err != nil {
		return err
	}
	defer cache.Close()
	v, err := volume.Open(cmd.Context(), target, volume.Options{Cache: cache, Kind: "verify", Thorough: true, Log: warn})
	if err != nil {
		return err
	}
	defer v.Close()
	return verifyChain(cmd, chain, &restore.Reference{Name: request.Operand, Volume: v, Live: target.Writable})
}
