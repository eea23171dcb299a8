package locate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/warmdump/warmdump/ufs/display"
)

// snapshotName includes the process id, so that leftovers can be recognised, and a random part.
const snapshotName = "dump_snapshot.%d.%s"

func snapshotDir(point string) string { return filepath.Join(point, ".snap") }

func canSnapshot(point string, log func(string)) bool {
	dir := snapshotDir(point)
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return true
	}
	log("WARNING: -L requested but snapshot location " + display.Text(dir))
	log("         is not a directory: dump downgraded, -L ignored")
	return false
}

// openSnapshot takes a snapshot and makes it the source. The file is unlinked on return,
// so the kernel frees the snapshot however the process ends.
func (t *Target) openSnapshot(ctx context.Context) error {
	dir := snapshotDir(t.MountPoint)
	removeLeftovers(dir)
	path := filepath.Join(dir, fmt.Sprintf(snapshotName, os.Getpid(), rand.Text()[:8]))
	defer os.Remove(path)
	if err := makeSnapshot(ctx, t.MountPoint, path); err != nil {
		return fmt.Errorf("cannot create %s: %w", display.Text(path), err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return fileError(path, err)
	}
	t.Taken = info.ModTime()
	_, err = t.open(path, "")
	return err
}

func makeSnapshot(ctx context.Context, point, path string) error {
	program, err := exec.LookPath("mksnap_ffs")
	if err != nil {
		program = "/sbin/mksnap_ffs" // The PATH of cron lacks /sbin.
	}
	command := exec.CommandContext(ctx, program, point, path)
	command.WaitDelay = 5 * time.Second
	output, err := command.CombinedOutput()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if said := strings.Join(strings.Fields(string(output)), " "); err != nil && said != "" {
		return errors.New(display.Text(said))
	}
	return err
}

// removeLeftovers frees the snapshots of dumps that were killed while taking them.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var pid int
		var random string
		_, err := fmt.Sscanf(entry.Name(), snapshotName, &pid, &random)
		if err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
