// Command warmdump is dump(8) for UFS on a persistent cache, with the tools
// that go with it. This package holds flags and output only.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/warmdump/warmdump/ufs/display"
)

// The exit codes are those of dump(8).
const (
	exitFailed  = 1 // The usage or the input was bad. This is also the code of any other error.
	exitAborted = 3 // A dump was begun and is not whole.
)

// clock returns the time by which dumps are dated, ranked and found to be due. Tests replace it.
var clock = time.Now

// exitError ends the program with an exit code and no message, for a command that has already reported the problem.
type exitError struct{ code int }

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d", e.code) }

func main() {
	args := os.Args[1:]
	if name := filepath.Base(os.Args[0]); name == "dump" || name == "rdump" {
		args = append([]string{"dump"}, args...)
	}
	root := newRootCommand()
	root.SetArgs(args)
	err := root.Execute()
	if exit, ok := errors.AsType[*exitError](err); ok {
		os.Exit(exit.code)
	} else if err != nil {
		warn(err.Error())
		os.Exit(exitFailed)
	}
}

// warn prints a line on standard error, with the characters that are not safe for a terminal escaped.
func warn(line string) { fmt.Fprintln(os.Stderr, "warmdump:", display.Text(line)) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// interruptible returns a context that is cancelled by SIGINT, SIGTERM or SIGHUP, so that a command can clean up.
// context.Cause names the signal.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // It is ignored under nohup, and must stay so.
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}
