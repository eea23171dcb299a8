package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// mountCommand is the command line of "warmdump mount".
type mountCommand struct {
	cache              cacheFlags
	source             locate.Request
	dir, sourceVersion string
	raw, allowOther    bool
}

func newMountCommand() *cobra.Command {
	var m mountCommand
	cmd := &cobra.Command{
		Use:   "mount [flags] SOURCE DIR",
		Short: "Show a volume's files, or any disk's bytes, through the cache",
		Long: `Mount shows the files of a UFS volume in DIR, read-only, through the cache. It
shares the cache with dump, so either one warms the other.

With --raw, DIR/disk holds the bytes of any device or image. They stay in the
disk cache only for an unchanged image file, or under --source-version.

It runs until DIR is unmounted or a signal arrives. It needs FUSE, on Linux or
FreeBSD.`,
		Example: `  warmdump mount /dev/ada1p2 /mnt &
  warmdump mount --partition rootfs vm.img /mnt &
  warmdump mount --raw --source-version snap-0412 /dev/sdb /mnt &
  umount /mnt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) != 2:
				return usageError(cmd, fmt.Errorf("mount takes a source and a directory, not %d operands", len(args)))
			case m.raw && m.source.Partition != "":
				return usageError(cmd, errors.New("--raw shows the whole source, so it takes no --partition"))
			case !m.raw && m.sourceVersion != "":
				return usageError(cmd, errors.New("--source-version is for --raw; a volume's inodes tell its versions"))
			}
			m.source.Operand, m.dir = args[0], args[1]
			return m.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	m.cache.register(flags)
	registerPartition(flags, &m.source.Partition)
	flags.StringVarP(&m.source.Name, "name", "U", "", "call the source `NAME` in the cache")
	flags.BoolVar(&m.raw, "raw", false, "show the source's bytes as DIR/disk")
	flags.StringVar(&m.sourceVersion, "source-version", "", "with --raw, a `NAME` that stands for exactly these bytes, such as a snapshot's id")
	flags.BoolVar(&m.allowOther, "allow-other", false, "let other users in, as far as the files' modes allow")
	return cmd
}
