package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/warmdump/warmdump/tier"
)

const dumpAbortedLine = "The ENTIRE dump is aborted."

// dumpReport is what --stats writes.
type dumpReport struct {
	Status         string     `json:"status"`
	ExitCode       int        `json:"exit_code"`
	Error          string     `json:"error,omitempty"`
	Name           string     `json:"name"`
	Level          int        `json:"level"`
	Date           *time.Time `json:"date"`
	BaseDate       *time.Time `json:"base_date"`
	Recorded       bool       `json:"recorded"`
	EstimatedBytes int64      `json:"estimated_bytes"`
	Bytes          int64      `json:"bytes"`
	Volumes        int        `json:"volumes"`
	Seconds        float64    `json:"seconds"`
	ReadErrors     int        `json:"read_errors"`
	DamagedFiles   int        `json:"damaged_files"`
	ChangedFiles   int        `json:"changed_files"`
	tier.Stats
}

func optionalTime(t time.Time) *time.Time {
	if t.Unix() <= 0 {
		return nil
	}
	return new(t.UTC().Truncate(time.Second))
}

// finish says how the dump ended, writes --stats, and returns what is left for
// main to say.
func (j *dumpJob) finish(err error) error {
	r := &j.report
	r.ExitCode, r.Level, r.Seconds = exitCode(err), j.flags.level, time.Since(j.started).Seconds()
	if err != nil {
		r.Error = err.Error()
	}
	var verdict string
	switch {
	case r.ExitCode == exitFailed:
		r.Status = "failed"
	case errors.Is(err, errDamaged):
		r.Status = "damaged"
		verdict = fmt.Sprintf("The archive is NOT WHOLE: read errors or damage hit %s.", english.Plural(r.DamagedFiles, "file", ""))
		if j.flags.update && !r.Recorded {
			verdict += " dumpdates is unchanged."
		}
	case err != nil:
		r.Status, verdict = "aborted", dumpAbortedLine
		j.log.print("error: " + r.Error)
	case j.flags.estimate:
		r.Status = "estimated"
	default:
		r.Status, verdict = "ok", "DUMP IS DONE"
	}

	// The exit status speaks of the archive, so this failure does not change it.
	if err := j.flags.cache.writeStats(j.report); err != nil {
		j.log.printf("WARNING: failed to write --stats: %v", err)
	}
	if verdict == "" {
		return err
	}
	j.log.print(verdict)
	if err := j.wall(verdict); err != nil {
		j.log.printf("WARNING: -n could not tell the operators: wall: %v", err)
	}
	if r.Status != "aborted" {
		// Amanda would take a line that starts with a number for the dump's size.
		j.log.printf("cache: %s from RAM, %s from disk, %s from the source in %s",
			humanize.IBytes(uint64(r.RAMHitBytes)), humanize.IBytes(uint64(r.DiskHitBytes)),
			humanize.IBytes(uint64(r.SourceBytes)), english.Plural(int(r.SourceReads), "read", ""))
	}
	if err != nil {
		return &exitError{code: r.ExitCode}
	}
	return nil
}
