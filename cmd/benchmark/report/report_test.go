package report

import (
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
)

func TestSavedResultsBecomeThePage(t *testing.T) {
	dir := t.TempDir()
	saved := filepath.Join(dir, "results.json")
	r, err := Load(saved)
	testenv.Must(t, err)
	if r.Write(dir) == nil {
		t.Error("a page was written from nothing")
	}
	r.Home, r.Scale, r.Gaps["rclone/home/hdd"] = "home", 1, "needs rclone"
	r.Figures = map[string]Figure{
		"stream/home/hdd/dd":      {Seconds: 5},
		"dump/home/hdd/cold":      {Seconds: 10, SourceBytes: 600e6, PeakBytes: 200 << 20},
		"dump/home/hdd/warm-disk": {Seconds: 1.505, SourceBytes: 9e6},
		"stream/aged/hdd/dd":      {Seconds: 5},
		"dump/aged/hdd/cold":      {Seconds: 15},
		"dump/big/hdd/cold":       {Seconds: 4},
		"peer/home/hdd/dump":      {Seconds: 90, TimedOut: true},
		"raw/home/hdd/cold":       {Seconds: 18},
		"raw/home/hdd/warm-disk":  {Seconds: 18},
		"restore/home/warmdump":   {Seconds: 2.2},
		"restore/home/tar":        {Seconds: 2},
		"restore/home/restore":    {Seconds: 2.75},
	}
	testenv.Must(t, r.Save(saved))
	r, err = Load(saved)
	testenv.Must(t, err)
	testenv.Must(t, r.Write(dir))

	page := testenv.ReadFile(t, filepath.Join(dir, "performance.md"))
	for _, want := range []string{
		"| `home` level 0, cold, `hdd` | ≤ 2 × stream | 2.00 met | 3.00 **missed** |",
		"| `home` level 0, cold, `cloud` | ≤ 0.9 × stream | – |  |",
		"| ≤ 0.3 × stream | 0.301 **missed** |",
		"| ≥ 95% of 180 MB/s | 83.3% **missed** |",
		"| under 0.20 met |",
		"| under 0.20, undecided |",
		"| 0.80, 1.10 met |",
		"| `home` | `hdd` | 5.00 | more than 90 | – | 10.0 | 1.50 | 600 / 9 | 200 |",
		"| … through `warmdump mount --raw` | `hdd` | 18.0 | 18.0 | – | – |",
		"- `rclone/home/hdd`: needs rclone",
	} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q", want)
		}
	}

	svg := testenv.ReadFile(t, filepath.Join(dir, "performance.svg"))
	var chart struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	testenv.Must(t, xml.Unmarshal(svg, &chart))
	if len(chart.Rects) != 5 || chart.Rects[1].Width != "420.0" || chart.Rects[3].Width != "46.7" {
		t.Errorf("the bars are not to scale: %+v", chart)
	}
}

func TestTheGeneratedVolumeStandsInForHome(t *testing.T) {
	r := Results{Home: "aged", Scale: 1, Figures: map[string]Figure{"stream/aged/hdd/dd": {Seconds: 5}, "dump/aged/hdd/cold": {Seconds: 5}}}
	page, err := r.page()
	testenv.Must(t, err)
	if !strings.Contains(page, "| `aged` level 0, cold, `hdd` | ≤ 2 × stream | 1.00 met |\n") || strings.Count(page, "| `aged` | `hdd` |") != 1 {
		t.Errorf("got\n%s", page)
	}
}
