// Package report keeps the benchmark's figures, and turns them into the
// performance page and its chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
)

// Figure is one measurement.
type Figure struct {
	// Seconds is the median of Runs runs or, if TimedOut, the time limit.
	Seconds  float64 `json:"seconds"`
	Runs     int     `json:"runs"`
	TimedOut bool    `json:"timed_out,omitempty"`
	// SourceBytes is what a modelled disk was asked for.
	SourceBytes int64 `json:"source_bytes,omitempty"`
	// PeakBytes is the largest resident size of the timed program.
	PeakBytes int64 `json:"peak_bytes,omitempty"`
}

// Results is all that the page is written from.
type Results struct {
	Machine string `json:"machine"`
	Tools   string `json:"tools"`
	// Scale multiplies the size of the generated volumes; it is 1 for the record.
	Scale float64 `json:"scale"`
	// Home is the volume that stands in the targets: "home", or else "aged".
	Home string `json:"home"`
	// Figures are named by their case and what was timed, as in "dump/home/hdd/cold".
	Figures map[string]Figure `json:"figures"`
	// Gaps says why a case is missing or incomplete.
	Gaps map[string]string `json:"gaps"`
}

// Load reads saved results. There are none in a file that does not exist.
func Load(path string) (*Results, error) {
	r := &Results{Figures: map[string]Figure{}, Gaps: map[string]string{}}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// Save replaces the file at once, so that an interrupted run keeps what it has.
func (r *Results) Save(path string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o644)
}
