package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/diskcache"
	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/mount"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// cacheTool is what the cache subcommands share.
type cacheTool struct {
	path, size string
	asJSON     bool

	dir  *diskcache.Dir // It is nil if there is no cache.
	list diskcache.Listing
}

func newCacheCommand() *cobra.Command {
	tool := new(cacheTool)
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "List, inspect, verify or purge the disk cache",
		Long: `The cache needs no maintenance. These commands show what it holds, or remove it.
All of them work while a dump or a mount is running, and none makes a cache
where there is none.

A VOLUME is a name or an id from "cache ls", the path of an image or device, or a
mount point from fstab.`,
		Example: `  warmdump cache ls
  warmdump cache show /home
  warmdump cache ls --cache-size 2GiB
  warmdump cache purge --older-than 30d`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usageError(cmd, errors.New("give one of ls, show, verify and purge"))
		},
	}
	registerCacheDir(cmd.PersistentFlags(), &tool.path)
	cmd.PersistentFlags().StringVar(&tool.size, "cache-size", "", "first set the directory's budget to `SIZE`, and cut the cache down to it")
	cmd.AddCommand(tool.lsCommand(), tool.showCommand(), tool.verifyCommand(), tool.purgeCommand())
	return cmd
}

func (t *cacheTool) registerJSON(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&t.asJSON, "json", false, "print JSON")
}

// volumeArgs accepts from least to most VOLUME operands.
func volumeArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, errors.New("name a volume"))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

// withCache wraps a subcommand, so that it runs with the cache directory open and listed.
func (t *cacheTool) withCache(run func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		options := diskcache.Options{Warn: warnOn(cmd)}
		if t.size != "" {
			if options.Budget, err = diskcache.ParseSize(t.size); err != nil {
				return fmt.Errorf("--cache-size: %w", err)
			}
		}
		if t.path = cacheDir(t.path); t.path == "" {
			return errors.New("this user has no cache directory; give --cache-dir")
		}
		t.dir, err = diskcache.OpenExisting(t.path, options)
		if errors.Is(err, diskcache.ErrNoCache) {
			return run(cmd, args)
		} else if err != nil {
			return err
		}
		defer t.dir.Close()
		if t.list, err = t.dir.List(); err != nil {
			return err
		}
		return run(cmd, args)
	}
}

func warnOn(cmd *cobra.Command) func(string) {
	return func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), "warmdump:", line) }
}

// find returns the volume that an operand names, followed by the other partitions and raw views of the same file. Without
// an operand it returns all volumes.
func (t *cacheTool) find(args []string) ([]diskcache.Info, error) {
	if len(args) == 0 {
		return t.list.Volumes, nil
	}
	operand := args[0]
	for _, name := range possibleNames(operand) {
		var found []diskcache.Info
		for _, v := range t.list.Volumes {
			whole := strings.TrimPrefix(v.Name, mount.RawPrefix)
			switch {
			case v.ID == name, v.ID == diskcache.VolumeID(name), display.Text(v.Name) == name && name != "":
				found = slices.Insert(found, 0, v)
			case filepath.IsAbs(name) && (whole == name || strings.HasPrefix(whole, name+":") && !exists(whole)):
				found = append(found, v)
			}
		}
		if len(found) > 0 {
			return found, nil
		}
	}
	return nil, fmt.Errorf("%s: no such volume in the cache directory %s", operand, t.path)
}

// possibleNames lists the names that an operand may stand for, the likeliest first. It does not open the volume, which
// may no longer exist.
func possibleNames(operand string) []string {
	names := []string{operand, locate.Name(operand, "")}
	path, err := filepath.Abs(operand)
	if err != nil || operand == "" {
		return names
	}
	names = append(names, locate.Name(path, ""))
	if target, err := filepath.EvalSymlinks(path); err == nil {
		names = append(names, locate.Name(target, ""))
	}
	entries, _ := locate.Fstab() // The valid lines are returned even if others are not.
	for _, e := range entries {
		if e.Dumpable() && (filepath.Clean(e.MountPoint) == path || e.Device == path) {
			names = append(names, e.Name())
		}
	}
	return names
}

// exists is used to tell a file whose name contains a colon from a partition.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func cachedName(v diskcache.Info) string {
	if v.Name == "" {
		return v.ID
	}
	return display.Text(v.Name)
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func countText(count int64, noun string) string {
	return humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
