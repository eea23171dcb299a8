package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warmdump/warmdump/ufs/ufstest"
	"github.com/warmdump/warmdump/ufs/ufstest/testenv"
	"github.com/warmdump/warmdump/ufs/ufstest/workload"
)

// A volume's name is its kind, with this suffix at ten times the size.
const large = "10"

func isLarge(volume string) bool { return strings.HasSuffix(volume, large) }

func isAged(volume string) bool { return volume == "home" || strings.HasPrefix(volume, "aged") }

func homeSeries() string { return filepath.Join(testenv.Checkout(), "..", "shared", "nights", "home") }

// homeVolume prefers the volume that a real kernel aged, which has one size only.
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

// prepare makes those of the cases' images that an earlier run has not.
func (l *lab) prepare(ctx context.Context, cases []benchCase) error {
	for _, c := range cases {
		if lacking(c.needs) != "" {
			continue
		}
		err := l.try(ctx, c.name, c.volume, func(t *trial) error {
			err := steps(func() error { return t.once(".img", t.makeUFS) }, t.rewind)
			if err == nil && slices.Contains(c.needs, "ext4") {
				err = t.once(".ext4", t.makeExt4)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// once has a prepared file made, unless it is there. It appears only when whole.
func (t *trial) once(suffix string, create func(path string) error) error {
	if exists(t.file(suffix)) || t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	log.Printf("preparing %s", t.file(suffix))
	if err := create(t.path("new")); err != nil {
		return err
	}
	return os.Rename(t.path("new"), t.file(suffix))
}

func (t *trial) makeUFS(path string) error {
	scale := t.lab.results.Scale
	if isLarge(t.volume) {
		scale *= 10
	}
	switch strings.TrimSuffix(t.volume, large) {
	case "big":
		return workload.Big(path, scale)
	case "small":
		return workload.Small(path, scale)
	case "home":
		series, err := ufstest.OpenSeries(homeSeries(), t.path("living"))
		if err != nil {
			return err
		}
		return t.recordWeek(path, series.Image, series.Next)
	}
	aged, err := workload.Aged(t.path("living"), scale)
	if err != nil {
		return err
	}
	return errors.Join(t.recordWeek(path, t.path("living"), aged.Night), aged.Close())
}
