package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func newDumpCommand() *cobra.Command {
	flags := &dumpFlags{}
	cmd := &cobra.Command{
		Use:   "dump [-0123456789] [flags] SOURCE",
		Short: "Write an archive of a UFS volume, as dump(8) does",
		Long: `Write an archive of a UFS volume that the stock restore reads.

SOURCE is a device, an image file, or a mount point or name from fstab. Level 0
saves everything; a higher level saves what has changed since the latest lower
level that -u recorded. The flags are FreeBSD's, and may also be given as keys
without a dash, followed by their values in order.

The exit status is 0 for a whole archive, 1 if the dump could not start, and 3
if it was aborted or some data could not be read. SIGINFO or SIGUSR1 prints the
progress.`,
		Example: `  # A full dump, recorded in dumpdates, and later what has changed since
  warmdump dump -0uaLf home.0.dump /home
  warmdump dump -1uaLf home.1.dump /home

  # Key syntax, to another host
  warmdump dump 0uabf 64 backup@vault:/dev/nsa0 /usr

  # One partition of a VM's disk, under a name that outlasts the snapshot
  warmdump dump -0u -U web1 --partition rootfs --compress zstd -f web1.zst snap.raw

  # How large would it be?
  warmdump dump -1S /home`,
		DisableFlagParsing:    true, // keys are not flags
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			job := &dumpJob{flags: flags, log: &dumpLog{out: os.Stderr}, started: time.Now()}
			switch err := flags.parse(cmd.Flags(), args); {
			case err != nil:
				return job.finish(usageError(cmd, err))
			case flags.help:
				return cmd.Help()
			case flags.listAll || flags.listDue:
				return listDumps(cmd.Context(), cmd.OutOrStdout(), flags, job.log)
			}
			return runDump(cmd.Context(), job)
		},
	}
	flags.register(cmd.Flags())
	return cmd
}

// cleanUpPatience bounds the wait, after a signal, for a device that hangs.
const cleanUpPatience = 30 * time.Second

func runDump(ctx context.Context, job *dumpJob) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	// Caught, a closed pipe is a failed write and not a sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	defer context.AfterFunc(ctx, func() {
		time.Sleep(cleanUpPatience)
		go job.log.printf("%v, and a device does not answer. %s", context.Cause(ctx), dumpAbortedLine)
		time.Sleep(time.Second) // the log may be what hangs
		os.Exit(exitAborted)
	})()

	job.progress = startDumpProgress(job.log)
	defer job.progress.stop()
	err := job.run(ctx)
	if err != nil && ctx.Err() != nil {
		err = aborted(context.Cause(ctx))
	}
	return job.finish(err)
}

func aborted(err error) error { return &exitError{exitAborted, err} }

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	} else if err != nil {
		return exitFailed
	}
	return 0
}
