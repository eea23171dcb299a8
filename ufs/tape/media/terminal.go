package media

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// hasTerminal reports whether the process has a controlling terminal, even if it runs in the background.
func hasTerminal() bool {
	tty, err := os.Open("/dev/tty")
	if err == nil {
		_ = tty.Close()
	}
	return err == nil
}

// OpenTerminal opens the controlling terminal. It returns nil if there is none, or if the process is in the background:
// reading the terminal would then stop the process, and its modes belong to another job.
func OpenTerminal() *os.File {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	if group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP); err != nil || group != syscall.Getpgrp() {
		_ = tty.Close()
		return nil
	}
	return tty
}
