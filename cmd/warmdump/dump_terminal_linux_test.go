package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// onTerminal starts cmd with a terminal of its own for its messages, and returns the file to type into.
func onTerminal(t *testing.T, cmd *exec.Cmd) (*watched, *os.File) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("needs a pseudo-terminal: %v", err)
	}
	t.Cleanup(func() { master.Close() })
	testenv.Must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	testenv.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer terminal.Close()
	cmd.Stderr = terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	return watchFrom(t, cmd, master), master
}

func press(t *testing.T, keyboard *os.File, keys string) {
	_, err := keyboard.WriteString(keys)
	testenv.Must(t, err)
}

func TestTerminalShowsBar(t *testing.T) {
	t.Parallel()
	cmd := warmdump(t, t.TempDir(), "dump", "-0f", "-", "--no-cache", ufstest.Sample(t))
	archive, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	w, _ := onTerminal(t, cmd)
	seen := make(chan struct{})
	go func() {
		_, _ = io.CopyN(io.Discard, archive, 4<<20)
		<-seen
		_, _ = io.Copy(io.Discard, archive)
	}()
	w.await("% [=")
	w.await("B/s) [")
	close(seen)
	w.await("\r  DUMP: DUMP: ")
	w.exit(0)
}

func TestTerminalIsAskedForNextTape(t *testing.T) {
	t.Parallel()
	for _, last := range []string{"no\n", "\x03", "\x04"} {
		w, keyboard := onTerminal(t, warmdump(t, t.TempDir(), "dump", "-0B100", "-f/dev/zero", "--no-cache", ufstest.Sample(t)))
		for _, step := range [][2]string{{"2", "what?\n"}, {"2", "Yes\n"}, {"3", last}} {
			w.await("Is volume " + step[0] + ` mounted on /dev/zero and ready to go?: ("yes" or "no") `)
			press(t, keyboard, step[1])
		}
		w.exit(exitAborted)
	}
}

func TestCommandPromptsOnTerminal(t *testing.T) {
	t.Parallel()
	const login = `printf 'Password: ' >/dev/tty; read -r word </dev/tty; [ "$word" = secret ] && cat >/dev/null`
	w, keyboard := onTerminal(t, warmdump(t, smallVolume(t), "dump", "-0P", login, "--no-cache", "vol.img"))
	w.await("Password: ")
	press(t, keyboard, "secret\n")
	w.exit(0)
}

func TestInterruptOnTerminalKillsWholePipeline(t *testing.T) {
	t.Parallel()
	d := newUploadingDump(t, `stty -echo </dev/tty; cat | timeout 600 sh -c "$UPLOAD"`)
	w, keyboard := onTerminal(t, d.cmd)
	w.await("begun\r\n")
	press(t, keyboard, "\x03")
	w.await(dumpAbortedLine)
	modes, err := unix.IoctlGetTermios(int(keyboard.Fd()), unix.TCGETS)
	if err != nil || modes.Lflag&unix.ECHO == 0 {
		t.Errorf("the echo is still off: %v", err)
	}
	d.checkKilled(t, w, exitAborted)
}

func TestKillOnTerminalKillsWholePipeline(t *testing.T) {
	t.Parallel()
	for pipeline, group := range map[string]bool{`cat | timeout 600 sh -c "$UPLOAD"`: false, `timeout 600 sh -c "$UPLOAD"; exit`: true} {
		d := newUploadingDump(t, pipeline)
		w, _ := onTerminal(t, d.cmd)
		w.await("begun\r\n")
		d.kill(t, syscall.SIGKILL, group)
		d.checkKilled(t, w, -1)
	}
}
