package report

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
)

// absent is shown in a table for a figure that was not taken.
const absent = "–"

//go:embed performance.md.tmpl
var pageTemplate string

// Write writes performance.md and performance.svg to dir.
func (r *Results) Write(dir string) error {
	if len(r.Figures) == 0 {
		return errors.New("there are no results to write a page from")
	}
	page, err := r.page()
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "performance.md"), []byte(page), 0o644),
		os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(r.chart()), 0o644),
	)
}

func (r *Results) page() (string, error) {
	// cell makes a template function that takes the parts of a figure's name.
	cell := func(show func(Figure) string) func(...string) string {
		return func(name ...string) string {
			if f, ok := r.Figures[strings.Join(name, "/")]; ok {
				return show(f)
			}
			return absent
		}
	}
	t := template.Must(template.New("").Funcs(template.FuncMap{
		"time": cell(func(f Figure) string {
			if f.TimedOut && f.SourceBytes > 0 {
				return fmt.Sprintf("%s (%s MB read by then)", f, amount(f.SourceBytes, 1e6))
			}
			return f.String()
		}),
		"read": cell(func(f Figure) string { return amount(f.SourceBytes, 1e6) }),
		"peak": cell(func(f Figure) string { return amount(f.PeakBytes, 1<<20) }),
		// list drops a repeat, since Home may be "aged".
		"list":    func(names ...string) []string { return slices.Compact(names) },
		"targets": r.targets,
	}).Parse(pageTemplate))
	var page strings.Builder
	err := t.Execute(&page, r)
	return page.String(), err
}

// String formats the time in seconds.
func (f Figure) String() string {
	if f.TimedOut {
		return fmt.Sprintf("more than %.0f", f.Seconds)
	}
	return round(f.Seconds)
}

// round formats a number with about three significant digits.
func round(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func amount(bytes int64, unit float64) string {
	if bytes == 0 {
		return absent
	}
	return fmt.Sprint(int(math.Round(float64(bytes) / unit)))
}
