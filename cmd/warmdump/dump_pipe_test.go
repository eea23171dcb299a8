package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/mkfs"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

// upload is a script that reads its first bytes and then stalls until descriptor 3 is closed. At the end of its input
// it replaces the older backup.
const upload = `dd count=1 of=upload 2>/dev/null; echo begun >&2; read -r line <&3; cat >>upload && mv upload offsite`

// uploadingDump is a dump that is too large to finish while its upload is stalled.
type uploadingDump struct {
	cmd            *exec.Cmd
	gate           *os.File // Closing gate lets the upload continue.
	truncateSource func()
}

func newUploadingDump(t *testing.T, pipeline string) uploadingDump {
	image, truncate := largeVolume(t)
	cmd := warmdump(t, t.TempDir(), "dump", "-0uP", pipeline, "-C4", "--no-cache", image)
	testenv.Must(t, os.WriteFile(filepath.Join(cmd.Dir, "offsite"), []byte("good"), 0o600))
	r, w := newPipe(t)
	cmd.ExtraFiles, cmd.Env = []*os.File{r}, append(cmd.Env, "UPLOAD="+upload)
	return uploadingDump{cmd, w, truncate}
}

// kill signals the dump, or its whole process group.
func (d uploadingDump) kill(t *testing.T, signal syscall.Signal, group bool) {
	pid := d.cmd.Process.Pid
	if group {
		pid = -pid
	}
	testenv.Must(t, syscall.Kill(pid, signal))
}

// checkKilled waits for the dump, lets any survivor of its pipeline finish, and checks that the older backup is intact.
func (d uploadingDump) checkKilled(t *testing.T, w *watched, status int) {
	t.Helper()
	if err := d.cmd.Wait(); d.cmd.ProcessState.ExitCode() != status {
		t.Errorf("got %v, want exit status %d", err, status)
	}
	_ = d.gate.Close()
	rest, _ := io.ReadAll(w.messages)
	if offsite, err := os.ReadFile(filepath.Join(d.cmd.Dir, "offsite")); string(offsite) != "good" {
		t.Errorf("the older backup is now %d bytes: %v\n%s%s", len(offsite), err, w.seen, rest)
	}
	checkNotRecorded(t, d.cmd.Dir)
}

func checkNotRecorded(t *testing.T, dir string) {
	t.Helper()
	if dates, _ := os.ReadFile(filepath.Join(dir, "dumpdates")); len(dates) > 0 {
		t.Errorf("dumpdates holds %q", dates)
	}
}

func TestSignalKillsWholePipeline(t *testing.T) {
	t.Parallel()
	for shape, pipeline := range map[string]string{"plain": `cat | sh -c "$UPLOAD"`, "timeout": `cat | timeout 600 sh -c "$UPLOAD"`} {
		for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: exitAborted, syscall.SIGKILL: -1} {
			for target, group := range map[string]bool{"process": false, "group": true} {
				t.Run(shape+", "+target+" "+signal.String(), func(t *testing.T) {
					if _, err := exec.LookPath("timeout"); err != nil && shape == "timeout" {
						t.Skip("needs timeout")
					}
					d := newUploadingDump(t, pipeline)
					w := watch(t, d.cmd)
					w.await("begun\n")
					d.kill(t, signal, group)
					d.checkKilled(t, w, status)
				})
			}
		}
	}
}

func TestVanishingSourceKillsWholePipeline(t *testing.T) {
	t.Parallel()
	d := newUploadingDump(t, `cat | sh -c "$UPLOAD"`)
	w := watch(t, d.cmd)
	w.await("begun\n")
	d.truncateSource()
	testenv.Must(t, d.gate.Close())
	d.checkKilled(t, w, exitAborted)
}

// smallVolume returns a directory with vol.img, whose archive fits in a pipe that dump has enlarged.
func smallVolume(t *testing.T) string {
	dir := t.TempDir()
	testenv.Must(t, makeVolume(filepath.Join(dir, "vol.img"), mkfs.Options{}, false))
	return dir
}

func TestUnreadPipeAbortsDump(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"-b10", "-b1000", "--compress=zstd", "--compress=gzip"} {
		cmd := warmdump(t, smallVolume(t), "dump", "-0uf", "-", flag, "--no-cache", "vol.img")
		w, archive := awaitOutput(t, cmd)
		testenv.Must(t, archive.Close())
		w.await("error: standard output: ")
		w.exit(exitAborted)
		checkNotRecorded(t, cmd.Dir)
	}
}
