//go:build linux || freebsd

package main

import (
	"cmp"
	"context"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/warmdump/warmdump/tier"
	"github.com/warmdump/warmdump/tier/source"
	"github.com/warmdump/warmdump/ufs/mount"
	"github.com/warmdump/warmdump/ufs/volume/locate"
)

// mountStats is what a mount writes to --stats.
type mountStats struct {
	Status  string  `json:"status"`
	Error   string  `json:"error,omitempty"`
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	tier.Stats
}

func (m *mountCommand) run(ctx context.Context) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	// A mount may outlive whatever reads its messages.
	signal.Ignore(syscall.SIGPIPE)

	began, stats := time.Now(), mountStats{Status: "ok"}
	cache, err := m.cache.open(warn)
	if err == nil {
		cache.Reserve(cache.RAM() / 16) // A full RAM tier makes garbage, which must fit in -C too.
		serve := m.serveTree
		if m.raw {
			serve = m.serveRaw
		}
		stats.Name, err = serve(ctx, mount.Options{Dir: m.dir, Cache: cache, Refresh: m.cache.refresh, AllowOther: m.allowOther, Log: warn})
		cache.Close()
		stats.Stats = cache.Stats()
	}
	if err != nil {
		stats.Status, stats.Error = "failed", err.Error()
	}
	stats.Seconds = time.Since(began).Seconds()
	return cmp.Or(err, m.cache.writeStats(stats))
}

func (m *mountCommand) serveTree(ctx context.Context, o mount.Options) (name string, err error) {
	target, err := locate.Open(ctx, m.source)
	if err != nil {
		return "", err
	}
	defer target.Close()
	if target.Writable {
		o.Log(target.Name + " is mounted read-write: reads here will fail once it is written to")
	}
	return target.Name, mount.Tree(ctx, target, o)
}

func (m *mountCommand) serveRaw(ctx context.Context, o mount.Options) (name string, err error) {
	src, err := source.Open(m.source.Operand)
	if err != nil {
		return "", err
	}
	defer src.Close()
	path, err := filepath.Abs(m.source.Operand)
	if err != nil {
		return "", err
	}
	name = locate.Name(cmp.Or(m.source.Name, path), "")
	return name, mount.Raw(ctx, src, name, m.sourceVersion, o)
}
