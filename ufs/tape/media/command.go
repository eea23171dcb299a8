package media

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// launchScript is a shell script that runs the command $1. It first waits for an empty line, which the dump sends once
// the watchdog is running.
//
// The pipeline ignores the signals that a terminal sends to a whole job. If they ended one process, the next might see
// the end of its input before the dump could kill it. The final exit keeps the shell from replacing itself with the
// command, because setsid(1) does not wait for its own command when it leads a process group.
const launchScript = `trap '' HUP INT QUIT; read -r _ || exit; eval "shift; $1"; exit`

// command is a sink that feeds a shell command. The command sees the end of its input only after a whole volume.
type command struct {
	shell    *exec.Cmd
	input    *os.File
	readEnd  *os.File // readEnd is the end of the pipe that the command reads.
	watchdog *watchdog
	modes    *term.State  // modes holds the terminal's modes before the command, or nil.
	optional atomic.Int64 // optional is how many bytes at the end the command may leave unread.
	stop     sync.Once
	done     chan struct{}
	err      error // err is set before done is closed.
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
	c := &command{input: w, readEnd: r, done: make(chan struct{})}
	if tty := OpenTerminal(); tty != nil {
		c.modes, _ = term.GetState(int(tty.Fd()))
		_ = tty.Close()
	}
	c.shell = exec.Command("/bin/sh", "-c", launchScript, "/bin/sh", line)
	// In a process group of its own, the pipeline cannot be partly ended by a signal to the dump's group. With a
	// terminal it stays in the dump's group, because only there can it prompt and be suspended with the dump.
	c.shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: !hasTerminal()}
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
	_, _ = w.WriteString("\n") // This cannot fail while r is open.
	go func() {
		defer close(c.done)
		defer r.Close()
		if c.err = c.wait(r, block); c.err != nil {
			c.kill()
		}
	}()
	return c, nil
}

// wait waits for the shell to exit, and checks that it has left nothing in the pipe that it had to read.
func (c *command) wait(pipe io.Reader, block int) error {
	if err := c.shell.Wait(); err != nil {
		return fmt.Errorf("the command failed: %w", err)
	}
	// Successful writes prove nothing, since the data that the command ignored may fit in the pipe.
	if unread, _ := io.CopyN(io.Discard, pipe, int64(block)); unread > c.optional.Load() {
		return errors.New("the command did not read the whole volume")
	}
	return nil
}

func (c *command) Write(p []byte) (int, error) {
	c.optional.Store(int64(optionalBytes(p)))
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
	c.stop.Do(c.watchdog.dismiss) // If the command failed, kill has already run and this does nothing.
	return c.err
}

// flushGrace is how long a command gets to write out what it has read, before it is killed.
const flushGrace = time.Second

// finishDamaged lets the command read the whole volume, and then kills it before it sees the end of its input. A copy
// that the command has made stays, but the command does not go on to replace an older one.
func (c *command) finishDamaged() error {
	_, _ = awaitReader(c.readEnd, func(fd int) (backlog, error) { // The pipe is closed if the command ends.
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
		c.watchdog.hangUp()
		_ = c.shell.Process.Kill() // This is needed only if something has killed the watchdog.
		_ = c.input.Close()
		if c.modes == nil {
			return
		}
		// A command that is killed at a password prompt leaves the echo off.
		if tty := OpenTerminal(); tty != nil {
			_, _ = term.Restore(int(tty.Fd()), c.modes), tty.Close()
		}
	})
}

//go:embed watchdog.sh
var watchdogScript string

// watchdog is a process that kills a pipeline unless it is dismissed first. It holds the pipeline's input open, so the
// command sees no end of input even if the dump gets SIGKILL.
type watchdog struct {
	cmd    *exec.Cmd
	orders *os.File
}

// startWatchdog starts a watchdog for a pipeline, given its shell's process ID and the writing end of its input.
func startWatchdog(shell int, input *os.File) (*watchdog, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// The script is passed in the environment, so that it does not clutter the output of ps.
	cmd := exec.Command("/bin/sh", "-c", `eval "$script"`, "watchdog", strconv.Itoa(shell), runtime.GOOS)
	cmd.Env = []string{"script=" + watchdogScript}
	cmd.Stdin, cmd.ExtraFiles = r, []*os.File{input}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Signals to the dump's group must not reach the watchdog.
	if err := cmd.Start(); err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("cannot start the command's watchdog: %w", err)
	}
	return &watchdog{cmd, w}, nil
}

// closeInput closes the watchdog's copy of the pipeline's input. The watchdog can still kill the pipeline.
func (w *watchdog) closeInput() { _, _ = w.orders.WriteString("close\n") }

// dismiss ends the watchdog without killing the processes that the command has left running.
func (w *watchdog) dismiss() {
	_, _ = w.orders.WriteString("leave\n")
	w.hangUp()
}

// hangUp waits for the watchdog to exit. Unless it was dismissed, it first sends SIGKILL to the whole pipeline.
func (w *watchdog) hangUp() {
	_ = w.orders.Close()
	_ = w.cmd.Wait()
}
