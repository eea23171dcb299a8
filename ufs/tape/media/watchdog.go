package media

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
)

//go:embed watchdog.sh
var watchdogScript string

// watchdog is a process that kills a pipeline unless it is dismissed. It holds the
// pipeline's input open until then, so it also serves a dump that gets SIGKILL.
type watchdog struct {
	cmd    *exec.Cmd
	orders *os.File
}

// startWatchdog guards the pipeline that the process shell runs, and that reads what is written to input.
func startWatchdog(shell int, input *os.File) (*watchdog, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// In the environment, the script does not fill the screen of whoever runs ps.
	cmd := exec.Command("/bin/sh", "-c", `eval "$script"`, "watchdog", strconv.Itoa(shell), runtime.GOOS)
	cmd.Env = []string{"script=" + watchdogScript}
	cmd.Stdin, cmd.ExtraFiles = r, []*os.File{input}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals to the dump's group
	if err := cmd.Start(); err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("cannot start the command's watchdog: %w", err)
	}
	return &watchdog{cmd, w}, nil
}

// closeInput lets the pipeline see the end of its input. It can still be killed.
func (w *watchdog) closeInput() { _, _ = w.orders.WriteString("close\n") }

// dismiss ends the watchdog, and spares what the command has left running.
func (w *watchdog) dismiss() {
	_, _ = w.orders.WriteString("leave\n")
	w.hangUp()
}

// killPipeline returns once every process of the pipeline has been sent SIGKILL.
func (w *watchdog) killPipeline() { w.hangUp() }

func (w *watchdog) hangUp() {
	_ = w.orders.Close()
	_ = w.cmd.Wait()
}
