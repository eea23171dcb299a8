package restore_test

import (
	"context"
	"errors"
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

// openImage opens an image, and a cache with no disk tier, until the test ends.
func openImage(t *testing.T, image string) (*locate.Target, volume.Options) {
	t.Helper()
	target, err := locate.Open(t.Context(), locate.Request{Operand: image, Name: "volume"})
	must(t, err)
	t.Cleanup(func() { _ = target.Close() })
	quiet := func(string) {}
	cache := tier.Open(tier.Options{RAM: 32 << 20, Warn: quiet})
	t.Cleanup(cache.Close)
	return target, volume.Options{Cache: cache, Log: quiet}
}

// prepare plans a dump that knows nothing of its base but the date. The caller must close the plan.
func prepare(t *testing.T, image string, level int, base time.Time) *dump.Plan {
	t.Helper()
	target, o := openImage(t, image)
	plan, err := dump.Prepare(t.Context(), target, o, dump.Options{Level: level, Base: base, HonourNoDump: 1, BlockKiB: 10, Host: "host"})
	must(t, err)
	return plan
}

// writeTo writes an archive to a file or a FIFO, and closes the plan.
func writeTo(ctx context.Context, path string, plan *dump.Plan) error {
	defer plan.Close()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = plan.Write(ctx, tape.SingleVolume(f))
	return errors.Join(err, f.Close())
}

func dumpImage(t *testing.T, image string, level int, base time.Time) (archive string, date time.Time) {
	t.Helper()
	archive, plan := filepath.Join(t.TempDir(), "archive"), prepare(t, image, level, base)
	must(t, writeTo(t.Context(), archive, plan))
	return archive, plan.Date
}

// verify also compares the archives with an image, unless image is "".
func verify(t *testing.T, image string, archives ...string) *outcome {
	t.Helper()
	var source *restore.Reference
	if image != "" {
		target, options := openImage(t, image)
		v, err := volume.Open(t.Context(), target, options)
		must(t, err)
		defer v.Close()
		source = &restore.Reference{Name: "image", Volume: v}
	}
	o := &outcome{t: t}
	o.err = restore.Verify(t.Context(), o.options(archives...), source, o.add)
	return o
}
