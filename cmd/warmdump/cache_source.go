package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// verifyAgainstSource verifies the cache of the source, or else the named one,
// and compares it with the source.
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
	cache, err := (&cacheFlags{dir: t.path}).open(func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), "warmdump:", line) })
	if err != nil {
		return err
	}
	defer cache.Close()
	return t.verify(cmd.OutOrStdout(), []diskcache.Info{volumes[0]}, func(check func(tier.Key, uint64, []byte)) error {
		return volume.Audit(cmd.Context(), target, cache, check)
	})
}
