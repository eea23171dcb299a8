package main

import (
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCommandPromptsOnTerminal(t *testing.T) {
	t.Parallel()
	const login = `printf 'Password: ' >/dev/tty; read -r word </dev/tty; [ "$word" = secret ] && cat >/dev/null`
	w, keyboard := onTerminal(t, warmdump(t, smallVolume(t), "dump", "-0P", login, "--no-cache", "vol.img"))
	w.await("Password: ")
	_, err := io.WriteString(keyboard, "secret\n")
	noError(t, err)
	w.exit(0)
}

func TestInterruptOnTerminalKillsWholePipeline(t *testing.T) {
	t.Parallel()
	d := newUploadingDump(t, `stty -echo </dev/tty; cat | timeout 600 sh -c "$UPLOAD"`)
	w, keyboard := onTerminal(t, d.cmd)
	w.await("begun\r\n")
	_, err := io.WriteString(keyboard, "\x03")
	noError(t, err)
	w.await(dumpAbortedLine)
	modes, err := unix.IoctlGetTermios(int(keyboard.(*os.File).Fd()), unix.TCGETS)
	if err != nil || modes.Lflag&unix.ECHO == 0 {
		t.Errorf("the echo is still off: %v", err)
	}
	d.checkKilled(t, w, exitAborted)
}

func TestKillOnTerminalKillsWholePipeline(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		pipeline string
		group    bool
	}{{`cat | timeout 600 sh -c "$UPLOAD"`, false}, {`timeout 600 sh -c "$UPLOAD"; exit`, true}} {
		d := newUploadingDump(t, c.pipeline)
		w, _ := onTerminal(t, d.cmd)
		w.await("begun\r\n")
		pid := d.cmd.Process.Pid
		if c.group {
			pid = -pid
		}
		noError(t, syscall.Kill(pid, syscall.SIGKILL))
		d.checkKilled(t, w, -1)
	}
}
