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

	"github.com/warmdump/warmdump/ufs/display"
)

// The exit codes are those of dump(8).
const (
	exitFailed  = 1 // bad usage or input; any error that names no other code
	exitAborted = 3 // a dump was begun and is not whole
)

// clock tells the time by which dumps are ranked and judged. Tests set it back and forth.
var clock = time.Now

// exitError ends the program with a code. A nil err means that the command has
// already said what went wrong.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

func main() {
	args := os.Args[1:]
	if name := filepath.Base(os.Args[0]); name == "dump" || name == "rdump" {
		args = append([]string{"dump"}, args...)
	}
	root := newRootCommand()
	root.SetArgs(args)
	err := root.Execute()
	if err == nil {
		return
	}
	exit := &exitError{code: exitFailed, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "warmdump:", display.Text(err.Error()))
	}
	os.Exit(exit.code)
}

// interruptible returns a context that ends at the first signal to stop, so
// that a command can clean up. context.Cause names the signal.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}
