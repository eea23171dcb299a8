package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "manual DIR",
		Short:   "Write the man pages into a directory",
		Example: "  warmdump manual /usr/local/share/man/man8",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			root := cmd.Root()
			escapeMarkdown(root)
			return doc.GenManTree(root, &doc.GenManHeader{
				Section: "8", Manual: "System Manager's Manual", Source: "warmdump " + root.Version,
			}, args[0])
		},
	}
}

// escapeMarkdown keeps help texts as they are, though the generator reads them
// as Markdown.
func escapeMarkdown(cmd *cobra.Command) {
	cmd.Long = strings.NewReplacer("*", `\*`, "_", `\_`, "<", `\<`).Replace(cmd.Long)
	for _, sub := range cmd.Commands() {
		escapeMarkdown(sub)
	}
}
