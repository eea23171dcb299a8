package media

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
)

// command is a sink that feeds a shell command.
type command struct {
	cmd   *exec.Cmd
	input *os.File
	done  chan struct{}
	err   error // set before done is closed
}

// startCommand runs line, which must succeed and read all but slack bytes.
func startCommand(ctx context.Context, line string, volume, slack int) (sink, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	enlargePipe(w)
	c := &command{cmd: exec.CommandContext(ctx, "/bin/sh", "-c", line), input: w, done: make(chan struct{})}
	c.cmd.Env = append(os.Environ(), "DUMP_VOLUME="+strconv.Itoa(volume))
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = r, os.Stdout, os.Stderr
	if err := c.cmd.Start(); err != nil {
		_, _ = r.Close(), w.Close()
		return nil, err
	}
	go func() {
		defer close(c.done)
		defer r.Close()
		if err := c.cmd.Wait(); err != nil {
			c.err = fmt.Errorf("the command failed: %w", err)
			return
		}
		// No write fails when what the command ignored fits in the pipe.
		if unread, _ := io.CopyN(io.Discard, r, int64(slack)+1); unread > int64(slack) {
			c.err = errors.New("the command did not read the whole volume")
		}
	}()
	return c, nil
}

func (c *command) Write(p []byte) (int, error) {
	n, err := c.input.Write(p)
	if err != nil {
		if reason := c.finish(); reason != nil {
			err = reason
		}
	}
	return n, err
}

func (c *command) finish() error {
	_ = c.input.Close()
	<-c.done
	return c.err
}

// abort kills the shell before it sees the end of its input, so that it does
// not go on as after a whole volume.
func (c *command) abort() {
	_ = c.cmd.Process.Kill()
	_ = c.finish()
}
