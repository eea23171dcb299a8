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
	r, w, err := os.Pipe()
	testenv.Must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	cmd.ExtraFiles, cmd.Env = []*os.File{r}, append(cmd.Env, "UPLOAD="+upload)
	return uploadingDump{cmd, w, truncate}
}

// stall starts the dump, and returns once the upload has begun. Its messages end only when the whole pipeline has exited.
func (d uploadingDump) stall(t *testing.T) *watched {
	r, w, err := os.Pipe()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	defer w.Close()
	d.cmd.Stderr = w
	running := watch(t, d.cmd, r)
	running.await("begun\n")
	return running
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
	if err := d.cmd.Wait(); exitStatus(err) != status {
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
	for name, c := range map[string]struct {
		signal syscall.Signal
		group  bool
		status int
	}{
		"TERM":       {syscall.SIGTERM, false, exitAborted},
		"TERM group": {syscall.SIGTERM, true, exitAborted},
		"KILL":       {syscall.SIGKILL, false, -1},
		"KILL group": {syscall.SIGKILL, true, -1},
	} {
		for shape, pipeline := range map[string]string{"plain": `cat | sh -c "$UPLOAD"`, "timeout": `cat | timeout 600 sh -c "$UPLOAD"`} {
			t.Run(name+" "+shape, func(t *testing.T) {
				if _, err := exec.LookPath("timeout"); err != nil && shape == "timeout" {
					t.Skip("needs timeout")
				}
				d := newUploadingDump(t, pipeline)
				w := d.stall(t)
				d.kill(t, c.signal, c.group)
				d.checkKilled(t, w, c.status)
			})
		}
	}
}

func TestVanishingSourceKillsWholePipeline(t *testing.T) {
	t.Parallel()
	d := newUploadingDump(t, `cat | sh -c "$UPLOAD"`)
	w := d.stall(t)
	d.truncateSource()
	testenv.Must(t, d.gate.Close())
	d.checkKilled(t, w, exitAborted)
}

// smallVolume returns a directory with vol.img, whose archive fits in any pipe.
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

func TestPipeToRestoreSucceeds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ flag, reader string }{
		"stock":             {"-b10", "restore -rf -"},
		"stock, big blocks": {"-b1000", "restore -rf -"},
		"own, big blocks":   {"-b1000", "warmdump restore --to . -"},
		"own, compressed":   {"--compress=zstd", "warmdump restore --to . -"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.reader == "restore -rf -" {
				testenv.Tool(t, "restore")
			}
			cmd := warmdump(t, smallVolume(t), "dump", "-0uf", "-", c.flag, "--no-cache", "vol.img")
			reader := exec.Command("sh", "-c", c.reader)
			reader.Dir, reader.Env = t.TempDir(), cmd.Env
			r, w, err := os.Pipe()
			testenv.Must(t, err)
			cmd.Stdout, reader.Stdin = w, r
			testenv.Must(t, cmd.Start(), w.Close())
			testenv.Must(t, reader.Start(), r.Close())
			testenv.Must(t, cmd.Wait(), reader.Wait())
		})
	}
}
