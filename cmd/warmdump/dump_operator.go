package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/display"
)

const (
	reminderInterval = 2 * time.Minute
	wallPatience     = 30 * time.Second
)

// openTerminal returns the terminal on which someone can answer, or nil. A job
// in the background would be stopped for reading it.
func openTerminal() *os.File {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	if group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP); err != nil || group != syscall.Getpgrp() {
		_ = terminal.Close()
		return nil
	}
	return terminal
}

// askOn returns a function that puts a yes-or-no question to the operator. The
// end of input or a signal is a no.
func (j *dumpJob) askOn(ctx context.Context, terminal *os.File) func(string) bool {
	input := bufio.NewScanner(terminal)
	return func(question string) (yes bool) {
		j.log.withoutBar(func() {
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
					_ = j.wall("NEEDS ATTENTION: " + question) // the question stands either way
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

// wall tells the group operator, if -n asks for that.
func (j *dumpJob) wall(message string) error {
	if !j.flags.notify {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), wallPatience)
	defer cancel()
	command := exec.CommandContext(ctx, "wall", "-g", "operator")
	volume := cmp.Or(j.report.Name, j.flags.source.Operand)
	command.Stdin = strings.NewReader(display.Text("DUMP of "+volume+": "+message) + "\n")
	return command.Run()
}
