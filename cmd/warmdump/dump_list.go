package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/warmdump/warmdump/ufs/display"
	"github.com/warmdump/warmdump/ufs/job"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// listDumps implements -W and -w.
func listDumps(ctx context.Context, out io.Writer, f *dumpFlags, log *dumpLog) error {
	table, err := job.ReadDates(ctx, f.Dates, log.print)
	if err != nil {
		return err
	}
	fstab, err := locate.Fstab()
	if err != nil {
		log.printf("WARNING: %v", err)
	}
	listed := map[string]locate.FstabEntry{}
	for _, entry := range fstab {
		if entry.Dumpable() {
			listed[entry.Name()] = entry
		}
	}

	var text strings.Builder
	if f.listAll {
		text.WriteString("Last dump(s) done (Dump '>' file systems):\n")
	} else {
		text.WriteString("Dump these file systems:\n")
	}
	for _, last := range table.Latest() {
		entry := listed[last.Name]
		ran := last.MadeAt().Local()
		year, month, day := ran.Date()
		due := entry.Frequency > 0 && clock().After(time.Date(year, month, day+entry.Frequency, 0, 0, 0, 0, time.Local))
		if f.listDue && entry.Frequency > 0 && ran.After(clock()) {
			log.printf("WARNING: the last dump of %s is dated %s, which is in the future; it may be due", last.Name, ctime(ran))
		}
		mark := ' '
		if f.listAll && due {
			mark = '>'
		}
		if f.listAll || due {
			fmt.Fprintf(&text, "%c %8s\t(%6s) Last dump: Level %d, Date %s\n",
				mark, display.Text(last.Name), display.Text(entry.MountPoint), last.Level, ran.Format("Mon Jan _2 15:04"))
		}
	}
	_, err = io.WriteString(out, text.String())
	return err
}
