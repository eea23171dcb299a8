package job

import (
	"context"
	"errors"
	"time"

	"github.com/warmdump/warmdump/tier"
)

// A job ends with one of these statuses.
const (
	OK        = "ok"        // The archive is whole, synced and closed.
	Estimated = "estimated" // Only an estimate was asked for.
	Failed    = "failed"    // The job ended before Write.
	Aborted   = "aborted"   // The job was cancelled, or Write failed.
	Damaged   = "damaged"   // The archive is published, but some files in it are not whole.
)

// Report describes a dump. Its JSON form is documented in docs/dump.md.
type Report struct {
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

// Conclude completes the report, given the error that ended the job, or nil. The exit codes are those of dump(8).
func (j *Job) Conclude(ctx context.Context, err error) {
	r := &j.Report
	r.Level, r.Seconds = j.Level, time.Since(j.started).Seconds()
	if j.Volume.Cache != nil {
		r.Stats = j.Volume.Cache.Stats()
	}
	switch {
	case err == nil && j.Estimate:
		r.Status = Estimated
	case err == nil:
		r.Status = OK
	case ctx.Err() != nil:
		r.Status, r.ExitCode, r.Error = Aborted, 3, context.Cause(ctx).Error()
	case errors.Is(err, ErrDamaged):
		r.Status, r.ExitCode, r.Error = Damaged, 3, err.Error()
	case j.writing:
		r.Status, r.ExitCode, r.Error = Aborted, 3, err.Error()
	default:
		r.Status, r.ExitCode, r.Error = Failed, 1, err.Error()
	}
}

// optionalTime returns nil for the epoch and for the zero time, which both mean that there is no date.
func optionalTime(t time.Time) *time.Time {
	if t.Unix() <= 0 {
		return nil
	}
	return new(t.UTC().Truncate(time.Second))
}
