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
	// SourceBytes counts the bytes read from a modelled disk.
	SourceBytes int64 `json:"source_bytes,omitempty"`
	// PeakBytes is the largest resident size of the timed program.
	PeakBytes int64 `json:"peak_bytes,omitempty"`
}

// Results holds everything that the page is written from.
type Results struct {
	Machine string `json:"machine"`
	Tools   string `json:"tools"`
	// Scale multiplies the size of the generated volumes. It is 1 for the published figures.
	Scale float64 `json:"scale"`
	// Home is the volume that the targets are measured on: "home", or else "aged".
	Home string `json:"home"`
	// Figures are named by their case and what was timed, as in "dump/home/hdd/cold".
	Figures map[string]Figure `json:"figures"`
	// Gaps says why a case is missing or incomplete.
	Gaps map[string]string `json:"gaps"`
}

// Load reads saved results. If the file does not exist, the results are empty.
func Load(path string) (*Results, error) {
	r := &Results{Figures: map[string]Figure{}, Gaps: map[string]string{}}
	if err := ReadJSON(path, r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return r, nil
}

// ReadJSON decodes a file of results or counters into value.
func ReadJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Save replaces the file atomically, so that an interrupted run keeps its earlier figures.
func (r *Results) Save(path string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o644)
}
