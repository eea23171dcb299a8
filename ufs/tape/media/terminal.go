package media

import (
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is the controlling terminal as a command found it.
type terminal struct {
	modes *term.State // nil if the dump was in the background, where they are another job's
}

// findTerminal returns nil if the process has no controlling terminal.
func findTerminal() *terminal {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return nil
	}
	defer tty.Close()
	t := &terminal{}
	if inForeground(tty) {
		t.modes, _ = term.GetState(int(tty.Fd()))
	}
	return t
}

// restore puts the modes back: a command killed at a password prompt leaves the echo off.
func (t *terminal) restore() {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return
	}
	defer tty.Close()
	if t.modes != nil && inForeground(tty) {
		_ = term.Restore(int(tty.Fd()), t.modes)
	}
}

func inForeground(tty *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground == own
}
