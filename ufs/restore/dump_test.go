package restore_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/ufs/dump"
	"github.com/warmdump/warmdump/ufs/restore"
	"github.com/warmdump/warmdump/ufs/tape"
	"github.com/warmdump/warmdump/ufs/volume"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// withImage opens an image, and a cache with no disk tier.
func withImage(ctx context.Context, image string, use func(*locate.Target, volume.Options) error) error {
	quiet := func(string) {}
	target, err := locate.Open(ctx, locate.Request{Operand: image, Name: "volume", Log: quiet})
	if err != nil {
		return err
	}
	defer target.Close()
	cache := tier.Open(tier.Options{RAM: 32 << 20, Warn: quiet})
	defer cache.Close()
	return use(target, volume.Options{Cache: cache, Log: quiet})
}

// dumpTo dumps an image to w, and returns the dump date.
func dumpTo(ctx context.Context, w io.Writer, image string, level int, base time.Time) (date time.Time, err error) {
	err = withImage(ctx, image, func(target *locate.Target, o volume.Options) error {
		plan, err := dump.Prepare(ctx, target, o, dump.Options{Level: level, Base: base, HonourNoDump: 1, BlockKiB: 10, Host: "host"})
		if err != nil {
			return err
		}
		defer plan.Close()
		date = plan.Date
		_, err = plan.Write(ctx, tape.SingleVolume(w))
		return err
	})
	return date, err
}

func dumpImage(t *testing.T, image string, level int, base time.Time) (archive string, date time.Time) {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "archive"))
	must(t, err)
	date, err = dumpTo(t.Context(), f, image, level, base)
	must(t, err, f.Close())
	return f.Name(), date
}

// verify also compares the archives with an image, unless image is "".
func verify(t *testing.T, image string, archives ...string) *outcome {
	t.Helper()
	o := &outcome{}
	if image == "" {
		o.err = restore.Verify(t.Context(), o.options(archives), nil, o.add)
		return o
	}
	must(t, withImage(t.Context(), image, func(target *locate.Target, vo volume.Options) error {
		v, err := volume.Open(t.Context(), target, vo)
		if err != nil {
			return err
		}
		defer v.Close()
		o.err = restore.Verify(t.Context(), o.options(archives), &restore.Reference{Name: "image", Volume: v}, o.add)
		return nil
	}))
	return o
}
