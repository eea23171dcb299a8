package media

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/warmdump/warmdump/ufs/display"
)

const (
	// These give the flags of open(2) twice. The BSDs' rmt reads the number, and Linux's reads the names.
	rmtOpenDevice = "1 O_WRONLY"
	rmtOpenFile   = "1537 O_WRONLY|O_CREAT|O_TRUNC"
	// rmtBatchBlocks is how many blocks are sent to a remote file before their answers are read.
	rmtBatchBlocks = 128
	rmtENOSPC      = 28 // The number is the same on Linux and the BSDs.
)

// validHost is strict because ssh puts the user and the host into the shell commands of its configuration.
var validHost = regexp.MustCompile(`^(\w[\w.-]*@)?\w[\w.-]*$`)

func shellQuote(word string) string {
	if regexp.MustCompile(`^[\w/.][\w/.-]*$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func (t *target) onDevice() bool {
	return strings.HasPrefix(t.path, "/dev/") && !strings.HasPrefix(t.path, "/dev/shm/")
}

func (t *target) resolveRemote(host string) error {
	t.kind, t.host, t.name = kindRemote, host, host+":"+t.path
	t.tape = t.onDevice() && t.path != os.DevNull
	t.removable = t.tape
	if !validHost.MatchString(host) {
		return errors.New("not a valid [user@]host; put ./ before a local name that has a colon")
	}
	if t.path == "" || strings.ContainsAny(t.path, "\n\x00") {
		return errors.New("a remote path cannot be empty or hold a newline")
	}
	return nil
}

// remote is a sink that speaks rmt(8) through $RSH.
type remote struct {
	cmd         *exec.Cmd
	input       io.Closer
	send        *bufio.Writer
	answers     *bufio.Reader
	wait        func() error
	block       int
	batchBlocks int
}

func openRemote(ctx context.Context, t target, block int) (sink, error) {
	rsh := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("RSH")), "ssh"))
	cmd := exec.CommandContext(ctx, rsh[0], append(rsh[1:], t.host, shellQuote(cmp.Or(os.Getenv("RMT"), "/etc/rmt")))...)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot run %s: %s", display.Text(rsh[0]), display.Text(err.Error()))
	}
	r := &remote{
		cmd: cmd, input: input, send: bufio.NewWriterSize(input, 64<<10), answers: bufio.NewReader(output),
		wait: sync.OnceValue(cmd.Wait), block: block, batchBlocks: rmtBatchBlocks,
	}
	mode := rmtOpenFile
	if t.onDevice() {
		// A tape may accept a block after it has refused one, so each block waits for the previous answer.
		mode, r.batchBlocks = rmtOpenDevice, 1
	}
	fmt.Fprintf(r.send, "O%s\n%s\n", t.path, mode)
	if _, err := await(ctx, r.answer); err != nil {
		r.abort()
		return nil, err
	}
	return r, nil
}

func (r *remote) Write(p []byte) (total int, err error) {
	for batch := range slices.Chunk(p, r.batchBlocks*r.block) {
		for block := range slices.Chunk(batch, r.block) {
			fmt.Fprintf(r.send, "W%d\n", len(block))
			_, _ = r.send.Write(block) // answer reports any error when it flushes.
		}
		for block := range slices.Chunk(batch, r.block) {
			n, answerErr := r.answer()
			switch {
			case answerErr != nil && !errors.Is(answerErr, syscall.ENOSPC):
				return total, answerErr
			case n > len(block) || n > 0 && err != nil:
				return total, errors.New("rmt did not write the blocks in order")
			case n < len(block):
				err = cmp.Or(err, answerErr, errEndOfMedium)
			}
			total += n
		}
		if err != nil {
			break
		}
	}
	return total, err
}

// answer flushes the buffered requests and reads one answer.
func (r *remote) answer() (int, error) {
	if r.send.Flush() != nil {
		return 0, r.connectionError()
	}
	line, err := r.answers.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return 0, r.connectionError()
	}
	number, err := strconv.Atoi(strings.TrimSpace(string(line[1:])))
	switch {
	case err != nil || number < 0 || !strings.ContainsRune("AEF", rune(line[0])):
		return 0, fmt.Errorf("not an answer from rmt: %.80q", line)
	case line[0] == 'A':
		return number, nil
	}
	message, _ := r.answers.ReadSlice('\n')
	if number == rmtENOSPC {
		return 0, syscall.ENOSPC
	}
	return 0, errors.New(display.Text(strings.TrimSpace(string(message))))
}

// connectionError waits for the remote shell after the connection has broken, and returns the error to report.
func (r *remote) connectionError() error {
	_ = r.input.Close()
	if err := r.wait(); err != nil {
		return fmt.Errorf("the connection to rmt ended: %w", err)
	}
	return errors.New("the connection to rmt ended")
}

func (r *remote) finish() error {
	_, _ = r.send.WriteString("C\n")
	if _, err := r.answer(); err != nil {
		return err
	}
	_ = r.input.Close()
	_ = r.wait() // rmt has closed the volume, so the exit status no longer matters.
	return nil
}

func (r *remote) abort() {
	_ = r.cmd.Process.Kill()
	_ = r.wait()
}
