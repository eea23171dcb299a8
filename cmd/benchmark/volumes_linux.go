package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// large is the suffix in the name of a volume that has ten times the usual size.
const large = "10"

func isLarge(volume string) bool { return strings.HasSuffix(volume, large) }

func isAged(volume string) bool { return volume == "home" || strings.HasPrefix(volume, "aged") }

func homeSeries() string { return filepath.Join(testenv.Checkout(), "..", "shared", "nights", "home") }

// homeVolume returns the volume that a real kernel aged, if it is there and unscaled, and otherwise the generated one.
func homeVolume(scale float64) string {
	if exists(homeSeries()) && scale == 1 {
		return "home"
	}
	return "aged"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// prepare makes the images that the cases need, unless an earlier run has made them.
func (l *lab) prepare(ctx context.Context, cases []benchCase) error {
	for _, c := range cases {
		if lacking(c.needs) != "" {
			continue
		}
		err := l.try(ctx, c.name, c.volume, func(t *trial) {
			t.once(".img", t.makeUFS)
			t.rewind()
			if slices.Contains(c.needs, "ext4") {
				t.once(".ext4", t.makeExt4)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// once creates one of the volume's files unless it exists. The file gets its name only when it is complete.
func (t *trial) once(suffix string, create func(path string)) {
	if t.check(context.Cause(t.ctx)); !exists(t.file(suffix)) {
		log.Printf("preparing %s", t.file(suffix))
		create(t.path("new"))
		t.check(os.Rename(t.path("new"), t.file(suffix)))
	}
}

func (t *trial) makeUFS(path string) {
	scale := t.lab.results.Scale
	if isLarge(t.volume) {
		scale *= 10
	}
	switch strings.TrimSuffix(t.volume, large) {
	case "big":
		t.check(workload.Big(path, scale))
	case "small":
		t.check(workload.Small(path, scale))
	case "home":
		series, err := ufstest.OpenSeries(homeSeries(), t.path("living"))
		t.check(err)
		t.recordWeek(path, series.Image, series.Next)
	default:
		aged, err := workload.Aged(t.path("living"), scale)
		t.check(err)
		defer func() { t.check(aged.Close()) }()
		t.recordWeek(path, t.path("living"), aged.Night)
	}
}
