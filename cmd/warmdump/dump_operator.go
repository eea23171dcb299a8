package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/warmdump/warmdump/ufs/display"
)

const (
	reminderInterval = 2 * time.Minute
	wallTimeout      = 30 * time.Second
)

// askOn returns a function that asks the operator a yes-or-no question. The end of input or a signal counts as no.
func (d *dumpCommand) askOn(ctx context.Context, terminal *os.File) func(string) bool {
	input := bufio.NewScanner(terminal)
	return func(question string) (yes bool) {
		d.log.withoutBar(func() {
			answer := make(chan bool, 1)
			go func() { answer <- prompt(terminal, input, question) }()
			for {
				select {
				case yes = <-answer:
					return
				case <-ctx.Done():
					fmt.Fprintln(terminal)
					return
				case <-time.After(reminderInterval):
					fmt.Fprint(terminal, "\a\a")
					_ = d.wall("NEEDS ATTENTION: " + question) // The question stays open even if wall fails.
				}
			}
		})
		return yes
	}
}

func prompt(terminal *os.File, input *bufio.Scanner, question string) bool {
	for {
		fmt.Fprintf(terminal, `%s%s: ("yes" or "no") `, dumpPrefix, display.Text(question))
		if !input.Scan() {
			return false
		}
		switch strings.ToLower(strings.TrimSpace(input.Text())) {
		case "y", "yes":
			return true
		case "n", "no":
			return false
		}
	}
}

// wall sends a message to the group operator if -n was given.
func (d *dumpCommand) wall(message string) error {
	if !d.flags.notify {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), wallTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "wall", "-g", "operator")
	volume := cmp.Or(d.job.Report.Name, d.job.Source.Operand)
	command.Stdin = strings.NewReader(display.Text("DUMP of "+volume+": "+message) + "\n")
	return command.Run()
}
