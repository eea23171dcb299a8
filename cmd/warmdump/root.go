package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker in a release.
var version string

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "warmdump",
		Short: "Back up UFS volumes through a cache that outlives a reboot",
		Long: `warmdump is dump(8) for UFS1 and UFS2. It writes archives that the stock restore
reads, and keeps what it has read in a cache, so that the next dump is warm.

Run under the name dump or rdump, it is "warmdump dump".`,
		Example: `  warmdump dump -0uaf home.0.dump /home
  warmdump verify home.0.dump
  warmdump restore --to /tmp/home home.0.dump
  warmdump cache ls`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		// A suggestion would spread the error over several lines.
		DisableSuggestions: true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		newDumpCommand(),
		newCacheCommand(),
		newVerifyCommand(),
		newRestoreCommand(),
		newMountCommand(),
		newBenchCommand(),
		newManualCommand(),
	)
	return root
}

// usageError adds a pointer to the help to an error about the command line.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
