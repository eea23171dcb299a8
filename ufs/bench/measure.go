package bench

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// Median returns the middle one of some times, or the mean of the middle two.
func Median(seconds []float64) float64 {
	sorted := slices.Sorted(slices.Values(seconds))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// RunChild runs a command that was made with ctx, and returns its peak resident size in bytes. An error includes what
// the command wrote to standard error, and wraps the context's cause if the context has ended.
func RunChild(ctx context.Context, cmd *exec.Cmd) (peak int64, err error) {
	var messages strings.Builder
	cmd.Stderr = &messages
	if err := cmd.Run(); err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		return 0, fmt.Errorf("%w %s", err, strings.TrimSpace(messages.String()))
	}
	return int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10, nil //nolint:unconvert // It is 32 bits on some systems.
}
