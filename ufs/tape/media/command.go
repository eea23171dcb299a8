package media

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// launch runs the command $1 after an empty line, which tells that the watchdog is there.
//
// The pipeline ignores the signals that a terminal sends to a whole job. If they ended
// one process, the next might see the end of its input before the dump could kill it.
// The last exit keeps a program from taking the shell's place, since setsid(1) does
// not wait for its command when it leads a process group.
const launch = `trap '' HUP INT QUIT; read -r _ || exit; eval "shift; $1"; exit`

// command is a sink that feeds a shell command. The command sees the end of its
// input only after a whole volume.
type command struct {
	shell    *exec.Cmd
	input    *os.File
	unread   *os.File // the end that the command reads
	watchdog *watchdog
	terminal *terminal    // nil if there is none
	spare    atomic.Int64 // bytes at the end of the input that need not be read
	stop     sync.Once
	done     chan struct{}
	err      error // set before done is closed
}

// startCommand runs line, which must succeed and read the whole volume.
func startCommand(ctx context.Context, line string, volume, block int) (sink, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	enlargePipe(w)
	c := &command{input: w, unread: r, terminal: findTerminal(), done: make(chan struct{})}
	c.shell = exec.Command("/bin/sh", "-c", launch, "/bin/sh", line)
	// In its own group, the pipeline is not ended piecemeal by a signal to the dump's.
	// But only in the dump's group can it prompt on a terminal, and be suspended with it.
	c.shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: c.terminal == nil}
	c.shell.Env = append(os.Environ(), "DUMP_VOLUME="+strconv.Itoa(volume))
	c.shell.Stdin, c.shell.Stdout, c.shell.Stderr = r, os.Stdout, os.Stderr
	if err := c.shell.Start(); err != nil {
		_, _ = r.Close(), w.Close()
		return nil, err
	}
	if c.watchdog, err = startWatchdog(c.shell.Process.Pid, w); err != nil {
		_, _, _ = r.Close(), w.Close(), c.shell.Wait()
		return nil, err
	}
	_, _ = w.WriteString("\n") // it cannot fail while r is open
	go func() {
		defer close(c.done)
		defer r.Close()
		if c.err = c.wait(r, block); c.err != nil {
			c.kill()
		}
	}()
	return c, nil
}

// wait returns once the shell has ended, and it is known what it left in pipe.
func (c *command) wait(pipe io.Reader, block int) error {
	if err := c.shell.Wait(); err != nil {
		return fmt.Errorf("the command failed: %w", err)
	}
	// No write fails when what the command ignored fits in the pipe.
	if unread, _ := io.CopyN(io.Discard, pipe, int64(block)); unread > c.spare.Load() {
		return errors.New("the command did not read the whole volume")
	}
	return nil
}

func (c *command) Write(p []byte) (int, error) {
	c.spare.Store(int64(spareBytes(p)))
	n, err := c.input.Write(p)
	if err != nil {
		c.abort()
		if c.err != nil {
			err = c.err
		}
	}
	return n, err
}

func (c *command) finish() error {
	c.watchdog.closeInput()
	_ = c.input.Close()
	<-c.done
	c.stop.Do(c.watchdog.dismiss) // a command that failed has been killed by now
	return c.err
}

// flushGrace is how long a command gets to write out what it has read, before it is killed.
const flushGrace = time.Second

// finishUnfit lets the command read the whole volume, but not the end of its input.
// A copy that it has made stays, and it does not go on to replace an older one.
func (c *command) finishUnfit() error {
	_, _ = awaitReader(c.unread, func(fd int) (backlog, error) { // a command that has ended closes it
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); n > 0 || err != nil {
			return backlogWaiting, err
		}
		return backlogRead, nil
	})
	select {
	case <-c.done:
	case <-time.After(flushGrace):
	}
	c.abort()
	return nil
}

func (c *command) abort() {
	c.kill()
	<-c.done
}

// kill ends the whole pipeline, and only then closes its input.
func (c *command) kill() {
	c.stop.Do(func() {
		c.watchdog.killPipeline()
		_ = c.shell.Process.Kill() // in case something has killed the watchdog
		_ = c.input.Close()
		if c.terminal != nil {
			c.terminal.restore()
		}
	})
}
