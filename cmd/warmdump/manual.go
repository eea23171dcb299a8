package main

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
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
			describeInMarkdown(root)
			return doc.GenManTree(root, &doc.GenManHeader{
				Section: "8", Manual: "System Manager's Manual", Source: "warmdump " + root.Version,
			}, args[0])
		},
	}
}

// describeInMarkdown prepares the help texts for the man page generator, which reads Markdown. It lists the flags itself
// and then hides them, because the generator would not name their values.
func describeInMarkdown(cmd *cobra.Command) {
	escape := strings.NewReplacer("*", `\*`, "_", `\_`, "<", `\<`).Replace
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	text := escape(cmp.Or(cmd.Long, cmd.Short)) + "\n\n# OPTIONS\n"
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		names := "**--" + flag.Name + "**"
		if flag.Shorthand != "" {
			names = "**-" + flag.Shorthand + "**, " + names
		}
		value, usage := pflag.UnquoteUsage(flag)
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		text += "\n" + strings.TrimSpace(names+" "+escape(value)) + "\n: " + escape(usage) + "\n"
	})
	cmd.Long = text
	for _, sub := range cmd.Commands() {
		describeInMarkdown(sub)
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
}
