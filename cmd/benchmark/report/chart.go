package report

import (
	"fmt"
	"strings"
)

// The chart's dimensions are in pixels.
const (
	chartWidth = 760
	barLeft    = 210
	barSpan    = 420
	rowHeight  = 22
	margin     = 14
)

// chart draws a level 0 of the aged volume on each model, to one scale.
func (r *Results) chart() string {
	bars := []struct{ label, figure, colour string }{
		{"Debian's dump (ext4)", "peer/%s/%s/dump", "#8c959f"},
		{"dd of the whole volume", "stream/%s/%s/dd", "#c9ced4"},
		{"warmdump, cold", "dump/%s/%s/cold", "#2f6fb7"},
		{"warmdump, after a reboot", "dump/%s/%s/warm-disk", "#d9622b"},
	}
	models := []string{"hdd", "cloud"}
	var longest float64
	for _, model := range models {
		for _, bar := range bars {
			longest = max(longest, r.Figures[fmt.Sprintf(bar.figure, r.Home, model)].Seconds)
		}
	}

	var body strings.Builder
	y := 0
	for _, model := range models {
		y += rowHeight + margin/2
		fmt.Fprintf(&body, `<text x="%d" y="%d" font-weight="bold">Level 0 of %s on a modelled disk: %s</text>`+"\n", margin, y, r.Home, model)
		for _, bar := range bars {
			f, ok := r.Figures[fmt.Sprintf(bar.figure, r.Home, model)]
			if !ok {
				continue
			}
			y += rowHeight
			width := max(1, barSpan*f.Seconds/longest)
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barLeft-8, y, bar.label)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barLeft, y-13, width, bar.colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s s</text>`+"\n", barLeft+width+6, y, f)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+margin, &body)
}
