package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/tape/media"
	"github.com/warmdump/warmdump/ufs/volume"
)

// dumpCommand connects a job to the command line, the log, the operator and signals.
type dumpCommand struct {
	flags dumpFlags
	log   dumpLog
	job   *job.Job
}

func newDumpCommand() *cobra.Command {
	d := &dumpCommand{}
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
		DisableFlagParsing:    true, // Keys must be turned into flags first.
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := d.flags.parse(cmd.Flags(), args)
			d.job = job.New(d.flags.Options)
			switch {
			case err != nil:
				return d.finish(cmd.Context(), usageError(cmd, err))
			case d.flags.help:
				return cmd.Help()
			case d.flags.listAll || d.flags.listDue:
				return listDumps(cmd.Context(), cmd.OutOrStdout(), &d.flags, &d.log)
			}
			return d.run(cmd.Context())
		},
	}
	d.flags.register(cmd.Flags())
	return cmd
}

// cleanUpTimeout limits how long a dump waits, after a signal, for a device that hangs.
const cleanUpTimeout = 30 * time.Second

func (d *dumpCommand) run(ctx context.Context) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	// With SIGPIPE caught, a write to a closed pipe returns an error instead of killing the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	defer context.AfterFunc(ctx, func() {
		time.Sleep(cleanUpTimeout)
		// The log itself may be what hangs, so the message gets one second.
		go d.log.printf("%v, and a device does not answer. %s", context.Cause(ctx), dumpAbortedLine)
		time.Sleep(time.Second)
		os.Exit(exitAborted)
	})()
	progress := startDumpProgress(&d.log)
	defer progress.stop()
	return d.finish(ctx, d.dump(ctx, progress))
}

// dump runs the job, and closes it and the cache.
func (d *dumpCommand) dump(ctx context.Context, progress *dumpProgress) error {
	cache, err := d.flags.cache.open(d.log.cacheNote)
	if err != nil {
		return err
	}
	defer cache.Close()
	j := d.job
	defer j.Close()
	j.Volume = volume.Options{Cache: cache, Kind: "dump", Refresh: d.flags.cache.refresh, Log: d.log.volumeNote}
	if j.Estimate {
		j.Volume.Kind = "estimate"
	}
	j.CacheDir, j.Clock, j.Log = cacheDir(d.flags.cache.dir), clock, d.log.print
	j.Host, _ = os.Hostname() // The host's name is only a label in the archive.
	if err := j.Prepare(ctx); err != nil {
		return err
	}
	d.printOpening()
	if j.Estimate {
		return nil
	}

	if terminal := media.OpenTerminal(); terminal != nil {
		defer terminal.Close()
		j.Output.Ask = d.askOn(ctx, terminal)
	}
	var began time.Time
	err = j.Write(ctx, func(stage job.Stage) {
		switch stage {
		case job.Writing:
			began = time.Now()
			progress.follow(j.Plan)
		case job.Stopped:
			progress.follow(nil)
		case job.Publishing:
			d.printWritten(time.Since(began))
		}
	})
	if err == nil || errors.Is(err, job.ErrDamaged) {
		d.printPublished()
	}
	return err
}
