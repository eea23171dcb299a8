package media

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// TestOwnGroup is a helper process that runs a command in a process group of its own. It stands in for timeout(1), which
// not every system has.
func TestOwnGroup(t *testing.T) {
	if line := os.Getenv("OWN_GROUP"); line != "" {
		must(t, syscall.Setpgid(0, 0))
		cmd := exec.Command("/bin/sh", "-c", line)
		cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
		must(t, cmd.Run())
	}
}

// pipeline is an output to a command whose standard output the test reads.
type pipeline struct {
	*Output
	t      *testing.T
	stdout *bufio.Reader
}

func startPipeline(ctx context.Context, t *testing.T, line string) pipeline {
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	saved := os.Stdout
	os.Stdout = w
	out, err := Open(ctx, Options{Pipe: line, BlockKiB: 1})
	os.Stdout = saved
	must(t, err, w.Close())
	t.Cleanup(out.Close)
	return pipeline{out, t, bufio.NewReader(r)}
}

func (p pipeline) awaitLine() {
	p.t.Helper()
	_, err := p.stdout.ReadString('\n')
	must(p.t, err)
}

// checkRest waits until all the pipeline's processes have ended, and checks what else they have printed.
func (p pipeline) checkRest(want string) {
	p.t.Helper()
	if rest, err := io.ReadAll(p.stdout); err != nil || string(rest) != want {
		p.t.Errorf("the pipeline went on to print %q, want %q: %v", rest, want, err)
	}
}

func TestAbortedPipelineSeesNoEnd(t *testing.T) {
	program, err := os.Executable()
	must(t, err)
	t.Setenv("PROGRAM", program)
	t.Setenv("UPLOAD", "echo begun; while read -r line; do :; done; echo published")
	const ownGroup = `OWN_GROUP=$UPLOAD "$PROGRAM" -test.run=TestOwnGroup`
	for name, line := range map[string]string{
		"shell":           `eval "$UPLOAD"`,
		"pipeline":        `cat | cat | eval "$UPLOAD"`,
		"ignores signals": `trap '' HUP INT TERM; cat | sh -c "$UPLOAD"`,
		"own group":       "cat | " + ownGroup,
		"own group alone": ownGroup,
		"busy forking":    `while :; do sleep 0; done & cat | eval "$UPLOAD"`,
	} {
		t.Run(name, func(t *testing.T) {
			p := startPipeline(t.Context(), t, line)
			_, err := p.Write(make([]byte, 1024))
			must(t, err)
			p.awaitLine()
			p.Close()
			p.checkRest("")
		})
	}
}

func TestCancelKillsACommandThatHasItsWholeInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p := startPipeline(ctx, t, "{ cat; echo read; sleep 600; } | { read -r line; echo begun; cat; echo published; }")
	finished := make(chan error)
	go func() { finished <- p.Finish() }()
	p.awaitLine()
	cancel()
	checkCancelled(t, <-finished)
	p.Close()
	p.checkRest("")
}

func TestFailedCommandHasItsReadersKilled(t *testing.T) {
	if hasTerminal() {
		t.Skip("on a terminal, a process that has lost its parent cannot always be found")
	}
	p := startPipeline(t.Context(), t, "exec 3<&0; { cat <&3; echo published; } & exit 9")
	p.checkRest("")
	checkError(t, p.Finish(), "exit status 9")
}

func TestFinishedCommandKeepsWhatItLeftRunning(t *testing.T) {
	enter(t)
	must(t, syscall.Mkfifo("gate", 0o600))
	gate, err := os.OpenFile("gate", os.O_RDWR, 0)
	must(t, err)
	defer gate.Close()
	p := startPipeline(t.Context(), t, "{ read -r line <gate; echo alive; } & cat")
	must(t, commit(p.Output))
	_, err = gate.WriteString("\n")
	must(t, err)
	p.checkRest("alive\n")
}
